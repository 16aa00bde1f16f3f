package annotations

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Each error of these parsers continues a sentence that starts with the annotation's key.

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	}
	return false, notBool(text)
}

// parseGoBool also takes 1, t, 0 and f.
func parseGoBool(text string) (bool, error) {
	value, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return false, notBool(text)
	}
	return value, nil
}

func notBool(text string) error {
	return fmt.Errorf(`is %.80q; write "true" or "false"`, text)
}

func parsePolicy(text string) (DeletionPolicy, error) {
	for _, policy := range []DeletionPolicy{Delete, Keep} {
		if strings.EqualFold(strings.TrimSpace(text), string(policy)) {
			return policy, nil
		}
	}
	return "", fmt.Errorf("is %.80q; write %s or %s", text, Delete, Keep)
}

func parseDelay(text string) (Delay, error) {
	delay, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || delay < 0 {
		return Delay{}, fmt.Errorf("is %.80q; write a duration such as 30s, 15m or 24h", text)
	}
	return Delay{Duration: delay, Stated: true}, nil
}

// parseSelector reads an empty selector as every namespace.
func parseSelector(text string) (labels.Selector, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxSelectorLength {
		return nil, fmt.Errorf("has %d characters, and the limit is %d; give the namespaces a label in common", len(text), maxSelectorLength)
	}
	selector, err := labels.Parse(strings.Trim(strings.Join(strings.Fields(text), " "), ", "))
	if err != nil {
		return nil, fmt.Errorf(`is not a label selector such as "team=a,env in (dev,qa)": %.200q`, err.Error())
	}
	return selector, nil
}

func nonEmpty[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (value T, err error) {
		if !match.HasItems(text) {
			return value, match.ErrEmpty
		}
		return parse(text)
	}
}

func parseName(names match.Names) func(string) (string, error) {
	return nonEmpty(func(text string) (string, error) {
		name := strings.TrimSpace(text)
		if err := names.Check(name); err != nil {
			return "", fmt.Errorf("must be one name: %w", err)
		}
		return name, nil
	})
}

// parsePath reads "namespace/name". A bare name is in the default namespace, unless that is empty.
func parsePath(kind object.Kind, defaultNamespace string) func(string) (object.Ref, error) {
	return nonEmpty(func(text string) (object.Ref, error) {
		namespace, name, qualified := strings.Cut(match.Tighten(text, "/"), "/")
		if !qualified {
			if defaultNamespace == "" {
				return object.Ref{}, fmt.Errorf("is %.80q; write namespace/name", text)
			}
			namespace, name = defaultNamespace, namespace
		}
		if err := cmp.Or(match.Namespaces.Check(namespace), match.Objects.Check(name)); err != nil {
			return object.Ref{}, fmt.Errorf("must be namespace/name: %w", err)
		}
		return object.Ref{Kind: kind, Namespace: strings.Clone(namespace), Name: strings.Clone(name)}, nil
	})
}

// cutKind takes "configmap:" or "secret:" off an item that otherwise has that form. Without either, the kind is Secret.
func cutKind(item, form string) (kind object.Kind, rest string, err error) {
	prefix, rest, prefixed := strings.Cut(item, ":")
	switch {
	case !prefixed:
		return object.Secret, item, nil
	case strings.EqualFold(prefix, string(object.Secret)):
		return object.Secret, rest, nil
	case strings.EqualFold(prefix, string(object.ConfigMap)):
		return object.ConfigMap, rest, nil
	}
	return "", "", fmt.Errorf("names the kind %.80q; write %[2]s or configmap:%[2]s", prefix, form)
}

func parseRegexps(flavor match.Flavor) func(string) (match.List, error) {
	return func(text string) (match.List, error) { return match.Namespaces.Regexps(text, flavor) }
}

func blank(text string) bool {
	return strings.TrimSpace(text) == ""
}
