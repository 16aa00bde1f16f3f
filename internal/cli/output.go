package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
	yamlFormat format = "yaml"
	// githubFormat is for lint alone.
	githubFormat format = "github"
)

func parseFormat(choices ...format) func(string) (format, error) {
	return func(text string) (format, error) {
		if f := format(strings.ToLower(strings.TrimSpace(text))); slices.Contains(choices, f) {
			return f, nil
		}
		return "", fmt.Errorf("choose one of %s", choices)
	}
}

// printable is what a command prints. Its fields are its JSON and YAML.
type printable interface {
	WriteText(io.Writer) error
}

func (o *options) print(r printable) error {
	switch o.output {
	case jsonFormat:
		encoder := json.NewEncoder(o.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	case yamlFormat:
		text, err := yaml.Marshal(r)
		if err != nil {
			return err
		}
		_, err = o.Stdout.Write(text)
		return err
	}
	return r.WriteText(o.Stdout)
}

// say adds a line for people. It goes to standard error if standard output is for a program.
func (o *options) say(format string, args ...any) {
	to := o.Stdout
	if o.output != textFormat {
		to = o.Stderr
	}
	fmt.Fprintf(to, format+"\n", args...)
}

// suggest names the commands to run next. Each is given without the program's name.
func (o *options) suggest(commands []string) {
	if o.output != textFormat {
		return
	}
	for _, command := range commands {
		fmt.Fprintf(o.Stderr, "Next: %s %s\n", o.program(), command)
	}
}

// sayUnchecked tells what a command has not looked at.
func (o *options) sayUnchecked(unchecked ...string) {
	for _, what := range unchecked {
		fmt.Fprintf(o.Stderr, "Not checked: %s.\n", what)
	}
}
