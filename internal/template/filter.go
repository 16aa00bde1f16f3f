package template

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

type filter string

const (
	urlFilter    filter = "url"
	jsonFilter   filter = "json"
	encodeFilter filter = "base64"
	decodeFilter filter = "base64-decode"
	trimFilter   filter = "trim"
)

var filters = []filter{urlFilter, jsonFilter, encodeFilter, decodeFilter, trimFilter}

// apply returns an error that continues a sentence about the reference. The libraries' own would tell of the value.
func (f filter) apply(text string) (string, error) {
	switch f {
	case urlFilter:
		// A plus sign means a space only in a query.
		return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
	case jsonFilter:
		return quote(text)
	case encodeFilter:
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case decodeFilter:
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(text), "="))
		if err != nil {
			return "", errors.New("has a value that is not base64; a Secret's own encoding is already taken off, so you may not need base64-decode")
		}
		return string(decoded), nil
	}
	return strings.TrimSpace(text), nil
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
	size := len(text)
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
