package template

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/keyferry/keyferry/internal/match"
)

type filter string

const (
	urlFilter    filter = "url"
	jsonFilter   filter = "json"
	encodeFilter filter = "base64"
	decodeFilter filter = "base64-decode"
	trimFilter   filter = "trim"
)

// indentPrefix is followed by the number of spaces.
const indentPrefix, maxIndent = "indent:", 100

var filters = []filter{urlFilter, jsonFilter, encodeFilter, decodeFilter, trimFilter}

// parseFilter returns an error that continues a sentence about the reference.
func parseFilter(text string) (filter, error) {
	f := filter(strings.ToLower(match.Tighten(strings.TrimSpace(text), ":")))
	switch {
	case slices.Contains(filters, f), f.indent() > 0:
		return f, nil
	case strings.HasPrefix(string(f), "indent"):
		return "", fmt.Errorf("needs from 1 to %d spaces, as in indent:4", maxIndent)
	}
	return "", fmt.Errorf("has an unknown filter; choose from %s", append(filters, indentPrefix+"N"))
}

// indent is zero for any other filter.
func (f filter) indent() int {
	text, isIndent := strings.CutPrefix(string(f), indentPrefix)
	if spaces, err := strconv.Atoi(text); isIndent && err == nil && 0 < spaces && spaces <= maxIndent {
		return spaces
	}
	return 0
}

// apply returns an error that continues a sentence about the reference. The libraries' own would tell of the value.
func (f filter) apply(text string) (string, error) {
	switch f {
	case urlFilter:
		// A plus sign means a space only in a query.
		return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
	case jsonFilter:
		return quote(text)
	case trimFilter:
		return strings.TrimSpace(text), nil
	case encodeFilter:
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case decodeFilter:
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(text), "="))
		if err != nil {
			return "", errors.New("has a value that is not base64; a Secret's own encoding is already taken off, so you may not need base64-decode")
		}
		return string(decoded), nil
	}
	// A line break at the end begins no line.
	body := strings.TrimSuffix(text, "\n")
	return strings.ReplaceAll(body, "\n", "\n"+strings.Repeat(" ", f.indent())) + text[len(body):], nil
}

func quote(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", errors.New("has a value that is not UTF-8, which JSON cannot hold; put the filter base64 before json")
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(text)
	return strings.TrimSuffix(quoted.String(), "\n"), err
}

// sizeOf returns no less than the length of what apply does, and allocates nothing.
func (f filter) sizeOf(text string) int {
	size := len(text) + f.indent()*strings.Count(text, "\n")
	switch f {
	case encodeFilter:
		return base64.StdEncoding.EncodedLen(size)
	case urlFilter:
		for i := range len(text) {
			if c := text[i]; c >= utf8.RuneSelf || !unicode.IsLetter(rune(c)) && !unicode.IsDigit(rune(c)) {
				size += len("%00") - 1
			}
		}
	case jsonFilter:
		size += len(`""`)
		for _, r := range text {
			if r < ' ' || r == '"' || r == '\\' || r == '\u2028' || r == '\u2029' {
				size += len(`\u0000`) - 1
			}
		}
	}
	return size
}
