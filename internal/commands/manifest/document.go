package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// document is one YAML or JSON value of a file, or one item of a list.
type document struct {
	json []byte
	position
}

// split returns the documents of a YAML file, or the values of a JSON file.
func split(name string, text []byte) ([]document, error) {
	// The YAML reader ends every line like this, and its documents are looked for in the text.
	text = append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n')
	lines := &lineCounter{text: text, Location: Location{File: name, Line: 1}}
	var documents []document
	if values, isJSON := jsonValues(text); isJSON {
		for _, value := range values {
			documents = append(documents, document{value, positionOf(value, lines.pass(value))})
		}
		return documents, nil
	}
	if separator := []byte("\r---"); bytes.Contains(text, separator) {
		return nil, lines.pass(separator).errorf("the lines end in CR alone, so kubectl would read only the first document; save the file with LF or CRLF")
	}
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		part, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, lines.pass(badSeparator.Find(lines.text)).errorf(`only a comment may follow "---"; if the line is part of a value, indent it`)
		}
		start := lines.pass(part)
		converted, err := yaml.YAMLToJSON(part)
		if err != nil {
			return nil, describeYAMLError(err, part, start)
		}
		documents = append(documents, document{converted, positionOf(part, start)})
	}
}

func jsonValues(text []byte) (values []json.RawMessage, isJSON bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		values = append(values, value)
	}
}

// lineCounter goes through a text part by part.
type lineCounter struct {
	text []byte
	Location
}

// pass moves past the next occurrence of part, and returns where that begins.
func (c *lineCounter) pass(part []byte) Location {
	before, after, _ := bytes.Cut(c.text, part)
	c.Line += bytes.Count(before, []byte("\n"))
	start := c.Location
	c.Line += bytes.Count(part, []byte("\n"))
	c.text = after
	return start
}

var (
	badSeparator = regexp.MustCompile(`(?m)^---[ \t]*[^#\s].*\n`)
	// The parser's errors that have this form are fixed sentences. The others quote the text.
	syntaxError   = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:did not find|could not find|found|mapping|block sequence|control characters) [ -~]*)$`)
	unknownAnchor = regexp.MustCompile(`^yaml: unknown anchor '(.*)' referenced$`)
)

func describeYAMLError(err error, text []byte, start Location) error {
	if parts := syntaxError.FindStringSubmatch(err.Error()); parts != nil {
		line, _ := strconv.Atoi(parts[1]) // The parser names no line if it is the first.
		start.Line += max(0, line-1)
		return start.errorf("this line or the next is not YAML: %s", parts[2])
	}
	if parts := unknownAnchor.FindStringSubmatch(err.Error()); parts != nil {
		lines := lineCounter{text: text, Location: start}
		return lines.pass([]byte("*" + parts[1])).errorf("a value starts with *, which YAML takes for an alias; put it in quotes")
	}
	return start.errorf("the document that starts here is not YAML that kubectl can read; look for a template such as {{ }} that was not rendered, and for a value that needs quotes")
}
