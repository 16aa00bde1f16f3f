package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/keyferry/keyferry/internal/plan"
)

// document is one YAML or JSON value of a file, or one item of a list.
type document struct {
	json []byte
	position
}

// split yields the documents of a YAML file, or the values of a JSON file, and a finding for each that cannot be read.
func split(name string, text []byte) iter.Seq2[document, *Finding] {
	return func(yield func(document, *Finding) bool) {
		lines := &lineCounter{Location: Location{File: name, Line: 1}}
		if len(text) > maxFileSize {
			yield(document{}, lines.Says(Error, plan.LimitExceeded, "the file is larger than %d MiB, which is the limit; split it", maxFileSize>>20))
			return
		}
		// The YAML reader ends every line like this, and its documents are looked for in the text.
		text = append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n')
		lines.text = text
		if values, isJSON := jsonValues(text); isJSON {
			for _, value := range values {
				if !yield(document{value, positionOf(value, lines.pass(value))}, nil) {
					return
				}
			}
			return
		}
		if separator := []byte("\r---"); bytes.Contains(text, separator) {
			yield(document{}, lines.pass(separator).invalid("the lines end in CR alone, so kubectl would read only the first document; save the file with LF or CRLF"))
			return
		}
		for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
			part, err := reader.Read()
			if err != nil && !errors.Is(err, io.EOF) {
				yield(document{}, lines.pass(badSeparator.Find(lines.text)).invalid(`only a comment may follow "---"; if the line is part of a value, indent it`))
			}
			if err != nil || !yield(fromYAML(part, lines.pass(part))) {
				return
			}
		}
	}
}

func fromYAML(text []byte, start Location) (document, *Finding) {
	d := document{position: positionOf(text, start)}
	if hasAnchor(text) && growsTooMuch(d.root(), len(text)) {
		return d, d.at().Says(Error, plan.LimitExceeded, "its aliases make the document more than %d times as large, which is the limit; use fewer", maxGrowth)
	}
	var err error
	d.json, err = yaml.YAMLToJSON(text)
	if err != nil {
		return d, describeYAMLError(err, text, start)
	}
	return d, nil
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

func describeYAMLError(err error, text []byte, start Location) *Finding {
	if parts := syntaxError.FindStringSubmatch(err.Error()); parts != nil {
		line, _ := strconv.Atoi(parts[1]) // The parser names no line if it is the first.
		start.Line += max(0, line-1)
		return start.invalid("this line or the next is not YAML: %s", parts[2])
	}
	if parts := unknownAnchor.FindStringSubmatch(err.Error()); parts != nil {
		lines := lineCounter{text: text, Location: start}
		return lines.pass([]byte("*" + parts[1])).invalid("a value starts with *, which YAML takes for an alias; put it in quotes")
	}
	return start.invalid("the document that starts here is not YAML that kubectl can read; look for a value that needs quotes; if the file is a template, pipe in what it renders, or pass it to --exclude")
}
