package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func render(text string, db Map) (Map, error) {
	t, err := Parse(text)
	if err != nil {
		return nil, err
	}
	source := object.Data{}
	for key, value := range db {
		source[key] = object.NewValue(value)
	}
	data, _, err := t.Render(map[string]object.Data{"db": source})
	result := Map{}
	for key, value := range data {
		result[key] = value.Reveal()
	}
	return result, err
}

func TestRender(t *testing.T) {
	db := Map{"user": "app", "tls.crt": "pem\n", "encoded": " YSBi\n", "tricky": "$(db.user)", "empty": "", "lines": "a\nb\n\nc\n"}
	for text, want := range (Map{
		"k: $(db.user)":                            "app",
		"k: a$(db.user)b$(db.empty)$(db.user)":     "aappbapp",
		"k: $(db.tls.crt|trim)":                    "pem",
		"k: $( db.encoded | Base64-Decode | url )": "a%20b",
		"k: $(db.user|base64|json)":                `"YXBw"`,
		"k: $(db.tricky)":                          "$(db.user)",
		"k: $$(db.user) $$$(db.user) $$ $5 (x)":    "$(db.user) $app $$ $5 (x)",
		"k: $(db.lines|Indent :2)":                 "a\n  b\n  \n  c\n",
		"k: 0755":                                  "0755",
		"k: no":                                    "no",
		"k:":                                       "",
		`k: '{"u": $(db.user|json)}'`:              `{"u": "app"}`,
		"\r\n    # A comment.\r\n    k: |\r\n      a\r\n      $(db.user)\r\n": "a\napp\n",
		"\t k: x ":  "x",
		"---\nk: x": "x",
	}) {
		got, err := render(text, db)
		Equal(t, "error for "+text, fmt.Sprint(err), "<nil>")
		Equal(t, text, got, Map{"k": want})
	}
}

func TestMistakesNameThePlaceAndNoValue(t *testing.T) {
	const value = "hunter2!"
	for text, says := range (Map{
		"":                                 "is empty",
		"# nothing":                        "is empty",
		"$(db.user)":                       "is no map",
		"k=$(db.user)":                     "is no map",
		"k: a: b":                          "is not YAML",
		"k: a\n---\nl: b":                  "goes on after its map",
		"a: x\nk: {\"u\": $(db.user)}":     `under the key "k" (line 2); put it in single quotes`,
		"a: &x y\nb: *x":                   "YAML and not text",
		"k: !important":                    "YAML and not text",
		"k: a\nk: b":                       "twice",
		"a b: c":                           "no legal key",
		"k: $(db.user":                     `lacks its ")"`,
		"k: $(HOME)":                       "write $$( for a literal",
		"k: $(db.user|b64enc)":             "choose from [url json base64 base64-decode trim indent:N]",
		"k: $(db.user|indent)":             "as in indent:4",
		"k: $(db.user|indent:101)":         "from 1 to 100 spaces",
		"k: $(self.k)":                     "a key cannot need itself",
		"a: x\nk: $(self.l)\nl: $(self.k)": `made from each other, from $(self.l) under the key "k" (line 2)`,
		"a: x\nk: $(db.usr)":               `$(db.usr) under the key "k" (line 2) names a key that is not there`,
		"k: $(db.user|base64-decode)":      "not base64",
		"k: $(db.binary|json)":             "not UTF-8",

		"k: " + strings.Repeat("x", maxLength):                "the limit is 16 KiB",
		"k: " + strings.Repeat("$(db.user)", maxReferences+1): "more than 200 references",
		"k: $(db.user" + strings.Repeat("|trim", 6) + ")":     "more than 5 filters",
		strings.Repeat("k: v\n", maxKeys+1):                   "the limit is 100",
	}) {
		_, err := render(text, Map{"user": value, "binary": "\xff" + value})
		Contains(t, fmt.Sprint(err), says)
		Lacks(t, fmt.Sprint(err), value)
	}
}

func TestEveryPrintableCharacterSurvives(t *testing.T) {
	password := "ä€😀\u2028\t\n"
	for c := ' '; c <= '~'; c++ {
		password += string(c)
	}
	got, err := render("url: postgres://$(db.p|url):$(db.p|url)@host/$(db.p|url)?q=$(db.p|url)#$(db.p|url)\njson: '[$(db.p|json)]'", Map{"p": password})
	Equal(t, "error", err, nil)
	u, err := url.Parse(got["url"])
	Equal(t, "error", err, nil)
	inURL, _ := u.User.Password()
	var inJSON []string
	Equal(t, "error", json.Unmarshal([]byte(got["json"]), &inJSON), nil)
	Equal(t, "values as they are read back", append(inJSON, u.User.Username(), inURL, u.Path[1:], u.Query().Get("q"), u.Fragment), slices.Repeat([]string{password}, 6))
	Equal(t, "host", u.Host, "host")
}

func TestFewBytesMakeLittleWork(t *testing.T) {
	db := map[string]object.Data{"db": {"large": object.NewValue(strings.Repeat("\x00", 400<<10)), "lines": object.NewValue(strings.Repeat("\n", 100<<10)), "blank": object.NewValue(strings.Repeat(" ", 400<<10))}}
	for _, text := range []string{
		strings.Repeat("$(db.large)", maxReferences), "$(db.large|json)", "$(db.large|url|url|url)", "$(db.large|base64)", "$(db.lines|indent:100)", strings.Repeat("$(db.blank|trim)", maxReferences),
	} {
		parsed, err := Parse("k: " + text)
		Equal(t, "error", err, nil)
		allocated := Allocated(func() { _, _, err = parsed.Render(db) })
		Equal(t, "whether this is past a limit: "+text, errors.Is(err, ErrPastLimit), true)
		AtMost(t, "bytes allocated for "+text, allocated, 256<<10)
	}
}

func TestUnescapedValuesInAURL(t *testing.T) {
	parsed, err := Parse("a: $(db.scheme)://$(db.user):$(db.password|trim)@$(db.host)/x\nb: x://u:$(db.safe|url)@h\nc: https://$(db.host)/$(db.path) me@example.com")
	Equal(t, "error", err, nil)
	var keys []string
	for _, reference := range parsed.Unescaped() {
		keys = append(keys, reference.Key)
	}
	Equal(t, "keys", keys, []string{"user", "password"})
}

func FuzzTemplate(f *testing.F) {
	for _, text := range []string{"k: $(db.v|url|json)", "k: '$$($(db.v))'\nl: |\n  $(db.v|base64|base64-decode)", "a: &a [*a]", "? [", "k: x://$(db.v)@", "--- \n..."} {
		f.Add(text, "\xff\"$(db.v)")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		Bounded(t, len(text)+len(value), func() {
			result, err := render(text, Map{"v": value})
			if err != nil && strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("control characters in %q", err)
			}
			AtMost(t, "size of the result", len(strings.Join(slices.Collect(maps.Values(result)), "")), maxResult)
		})
		for _, f := range filters {
			filtered, _ := f.apply(value)
			AtMost(t, "length after "+string(f), len(filtered), f.sizeOf(value))
		}
	})
}

func TestTemplateReadsItsOwnKeysInAnyOrder(t *testing.T) {
	got, err := render("auth: $(self.pair|base64)\npair: $(db.user):$(self.password)\npassword: x", Map{"user": "app"})
	Equal(t, "error", err, nil)
	Equal(t, "result", got, Map{"auth": "YXBwOng=", "pair": "app:x", "password": "x"})
}

func TestValueOfSeveralLinesNeedsIndent(t *testing.T) {
	db := map[string]object.Data{"db": {"lines": object.NewValue("a\nb\n"), "line": object.NewValue("a\n")}}
	for text, want := range map[string]int{
		"ca: |\n    $(db.lines)": 1, "ca: $(db.lines)": 1, "- $(db.lines)": 1,
		"ca: |\n    $(db.lines|indent:2)": 0, "ca: $(db.lines|json)": 0, "ca: $(db.line)": 0, "$(db.lines)$(db.lines)": 0, "a: b\n  $(db.lines)": 0,
	} {
		parsed, err := Parse("k: |\n  " + text)
		Equal(t, "error", err, nil)
		_, unindented, err := parsed.Render(db)
		Equal(t, "error", err, nil)
		Equal(t, "notes for "+text, len(unindented), want)
	}
}

func TestDataFitsOnlyIfItHasTheObjectsPresentValues(t *testing.T) {
	parsed, err := Parse("url: x://$(db.user):$(self.password|url)@$(db.host)/$(self.name)")
	Equal(t, "error", err, nil)
	for text, want := range map[string]bool{"x://app:p%40@h/shop": true, "x://:p%40@/shop": true, "x://app:old@h/shop": false, "x://app:p%40@h/shop2": false, "y://app:p%40@h/shop": false, "": false} {
		data := object.Data{"url": object.NewValue(text), "password": object.NewValue("p@"), "name": object.NewValue("shop")}
		Equal(t, "whether this fits: "+text, parsed.Fits(data), want)
	}
}
