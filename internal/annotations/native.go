package annotations

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

var slashAtLineStart = regexp.MustCompile(`\n\s*/`)

func readNative(r *reader) {
	r.addFilter(keysKey, match.Keys)
	validates, isStated := read(r, Exporting, validateKey, parseBool)
	r.declared.SkipsValidation = isStated && !validates
	readNativePush(r)
	readWaves(r)
	readNativePull(r)
	readNativeConsent(r)
	readNativeInjection(r)
	readInjectionKeys(r)
	readGenerated(r)
	readTemplate(r)
	readKeystore(r)
}

func readNativePush(r *reader) {
	var hasDot bool
	r.options.replicateTo, _ = read(r, Pushing, replicateToKey, func(text string) (list match.List, err error) {
		list, hasDot, err = match.NamespacesAround(r.self.Namespace, text)
		return list, err
	})
	r.options.copyLabels, _ = read(r, Pushing, copyLabelsKey, parseLabelGlobs)
	r.options.copyAnnotations, _ = read(r, Pushing, copyAnnotationsKey, parseAnnotationKeys)
	r.declared.Retention = readRetention(r)
	if r.self.Kind == object.Secret {
		r.declared.CopyType, _ = read(r, Pushing, replicateTypeKey, nonEmpty(parseSecretType))
	}

	name, _ := read(r, Pushing, replicateAsKey, parseName(match.Objects))
	if hasDot && (name == r.self.Name || !r.has(replicateAsKey)) {
		r.addProblem(Pushing, replicateToKey, fmt.Errorf(`has ".", and a copy beside its source needs another name; set one with %s`, replicateAsKey))
	}
	selector, _ := read(r, Pushing, replicateToSelectorKey, nonEmpty(parseSelector))
	if r.options.replicateTo.HasInclusions() || selector != nil {
		list := NamespaceList{Annotation: replicateToKey, names: r.options.replicateTo}
		r.addPush(Push{Name: name, HasDot: hasDot, Audience: Audience{where: []selection{{list: list, selector: selector, selectorKey: replicateToSelectorKey}}}})
	}
	readClusterPush(r, name)
}

func parseLabelGlobs(text string) (match.List, error) {
	if !match.HasItems(text) {
		return match.List{}, nil
	}
	list, err := match.LabelKeys.Globs(text)
	return list.OrAll(), err
}

func parseAnnotationKeys(text string) (match.List, error) {
	if strings.ContainsAny(text, `*?[\!`) {
		return match.List{}, fmt.Errorf("is %.80q; it takes plain keys and no globs, since some annotations hold the whole object", text)
	}
	if !match.HasItems(text) {
		return match.List{}, nil
	}
	return match.LabelKeys.PlainGlobs(text)
}

func readNativePull(r *reader) {
	pulls, _ := read(r, Pulling, pullFromKey, nonEmpty(r.parsePulls))
	for _, pull := range pulls {
		r.addPull(pull)
	}
	if keys, ok := read(r, Pulling, pullKeysKey, match.Keys); ok {
		r.declared.PullKeys = &Filter{annotation: pullKeysKey, keys: keys}
	}
}

func readNativeConsent(r *reader) {
	if targets, ok := read(r, Consenting, allowPullKey, parsePullTargets); ok {
		r.addConsent(Permit{Audience: listedIn(allowPullKey, targets)})
	}
	if targets, ok := read(r, Consenting, allowInjectKey, parseInjectionTargets); ok {
		r.addConsent(Permit{Audience: listedIn(allowInjectKey, targets), IsForCertificates: true})
	}
}

func parsePullTargets(text string) (match.List, error) {
	return match.Targets.Selection(match.Tighten(text, "/"))
}

func parseInjectionTargets(text string) (match.List, error) {
	// A line that starts with "/name" is an item of its own, and not the end of the one before.
	return match.InjectionTargets.Selection(match.Tighten(slashAtLineStart.ReplaceAllString(text, ",/"), "/"))
}

// pathOf is "/name" for a target that is in no namespace.
func pathOf(target object.Ref) string {
	return target.Namespace + "/" + target.Name
}

func nativeInjection(source object.Ref) Pull {
	return Pull{Source: source, dialect: native, forInjection: true}
}
