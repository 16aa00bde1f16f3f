package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	kfsync "github.com/keyferry/keyferry/sync"
)

// parsedValue is a flag whose text goes through parse.
type parsedValue[T any] struct {
	target *T
	text   string
	parse  func(string) (T, error)
}

func newParsed[T any](target *T, initial string, parse func(string) (T, error)) *parsedValue[T] {
	*target, _ = parse(initial) // a test holds the defaults to be valid
	return &parsedValue[T]{target: target, text: initial, parse: parse}
}

func (v *parsedValue[T]) Set(text string) (err error) {
	v.text = text
	*v.target, err = v.parse(text)
	return err
}

func (v *parsedValue[T]) String() string { return v.text }
func (v *parsedValue[T]) Type() string   { return "string" }

func parsed[T any](f *pflag.FlagSet, target *T, name, initial, usage string, parse func(string) (T, error)) {
	f.Var(newParsed(target, initial, parse), name, usage)
}

func optional[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (none T, err error) {
		if strings.TrimSpace(text) == "" {
			return none, nil
		}
		return parse(text)
	}
}

func parseName(names match.Names) func(string) (string, error) {
	return func(text string) (string, error) { return text, names.Check(text) }
}

func parseDialects(text string) (annotations.Dialects, error) {
	var set annotations.Dialects
	err := set.Set(text)
	return set, err
}

func parseNamespaces(text string) ([]string, error) {
	names := match.Items(text)
	if len(names) == 0 {
		// An unset shell variable must not widen keyferry to the whole cluster.
		return nil, errors.New("name a namespace, or leave the flag out to watch the whole cluster")
	}
	for _, name := range names {
		if err := match.Namespaces.Check(name); err != nil {
			return nil, fmt.Errorf("%w; the flag takes plain names and no globs", err)
		}
	}
	return names, nil
}

func parseSecrets(text string) ([]object.Ref, error) {
	var refs []object.Ref
	for _, item := range match.Items(match.Tighten(text, "/")) {
		namespace, name, _ := strings.Cut(item, "/")
		if match.Namespaces.Check(namespace) != nil || match.Objects.Check(name) != nil {
			return nil, fmt.Errorf("%q is not namespace/name", item)
		}
		refs = append(refs, object.Ref{Kind: object.Secret, Namespace: namespace, Name: name})
	}
	return refs, nil
}

func parseQueues(text string) ([]string, error) {
	names := match.Items(strings.ToLower(text))
	if len(names) == 0 {
		return []string{"*"}, nil
	}
	for _, name := range names {
		if name != "*" && !slices.Contains(kfsync.Queues(), name) {
			return nil, fmt.Errorf("unknown queue %q; choose from *,%s", name, strings.Join(kfsync.Queues(), ","))
		}
	}
	return names, nil
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, errors.New("give a time above zero with its unit, such as 30s")
	}
	return timeout, nil
}

// Certificates count in whole seconds, and a third of the lifetime must be one at least.
const minLifetime = 3 * time.Second

func parseLifetime(text string) (time.Duration, error) {
	lifetime, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || lifetime < minLifetime {
		return 0, fmt.Errorf("give a time of at least %s in s, m or h, such as 2160h for 90 days", minLifetime)
	}
	return lifetime, nil
}

func parseDomain(text string) (string, error) {
	domain := strings.Trim(strings.ToLower(strings.TrimSpace(text)), ".")
	if match.Objects.Check(domain) != nil {
		return "", errors.New("give a DNS name, such as cluster.local")
	}
	return domain, nil
}
