package match

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// GlobCharacters are those that make an item a pattern.
	GlobCharacters = `*?[\`
	maxGlobLength  = 512
	nameAlphabet   = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-._"
)

var (
	globText       = regexp.MustCompile(`^[\w./*?\[\]^!\\-]+$`)
	globWildcard   = regexp.MustCompile(`\\.|\[[^\]]*\]|[*?]`)
	looseExclusion = regexp.MustCompile(`!\s+`)
	// respell turns the usual mistakes, regular expressions and stray quotes, into a glob.
	respell = strings.NewReplacer(".*", "*", ".+", "?*", "^", "", "$", "", "|", ",", ";", ",", "(", "", ")", "",
		`"`, "", "'", "", "“", "", "”", "", "‘", "", "’", "", "–", "-")
)

// ErrOnlyExclusions is a list of namespaces such as "!prod".
var ErrOnlyExclusions = errors.New(`only excludes, with nothing to subtract from; start it with "*,"`)

// Names is a family of legal names that a list can select from.
type Names struct {
	noun  string
	legal func(name string) bool
	// starCrossesSlash is for label keys, in which a slash separates nothing.
	starCrossesSlash bool
}

// The families of names.
var (
	Namespaces = Names{noun: "namespace name", legal: passes(validation.IsDNS1123Label)}
	Objects    = Names{noun: "object name", legal: passes(validation.IsDNS1123Subdomain)}
	DataKeys   = Names{noun: "data key", legal: passes(validation.IsConfigMapKey)}
	LabelKeys  = Names{noun: "label key", legal: passes(validation.IsQualifiedName), starCrossesSlash: true}
	// AnnotationKeys differs from LabelKeys in that the prefix may have capitals.
	AnnotationKeys = Names{noun: "annotation key", legal: func(key string) bool { return LabelKeys.legal(strings.ToLower(key)) }}
	Targets        = Names{noun: "namespace or namespace/name", legal: isTarget}
	// InjectionTargets is Targets, and "/name" for an object that is in no namespace.
	InjectionTargets = Names{noun: "namespace, namespace/name or /name", legal: func(target string) bool {
		name, clusterScoped := strings.CutPrefix(target, "/")
		return clusterScoped && Objects.legal(name) || isTarget(target)
	}}
)

func isTarget(target string) bool {
	namespace, name, named := strings.Cut(target, "/")
	return Namespaces.legal(namespace) && (!named || Objects.legal(name))
}

func passes(validate func(string) []string) func(string) bool {
	return func(name string) bool { return len(name) <= maxGlobLength && len(validate(name)) == 0 }
}

// Check refuses anything but one legal name.
func (n Names) Check(name string) error {
	if !n.legal(name) {
		return fmt.Errorf("%.80q is not a legal %s", name, n.noun)
	}
	return nil
}

// Globs parses a list in which "!" excludes. It may consist of exclusions alone.
func (n Names) Globs(text string) (List, error) {
	return n.compile(GlobItems(text), true)
}

// NamespacesAround is Namespaces.Globs for a list in which "." stands for the namespace own.
func NamespacesAround(own, text string) (list List, includesDot bool, err error) {
	items := GlobItems(text)
	for i, item := range items {
		if item == "." || item == "!." {
			includesDot = includesDot || item == "."
			items[i] = strings.Replace(item, ".", own, 1)
		}
	}
	list, err = Namespaces.compile(items, true)
	return list, includesDot, err
}

// Selection is Globs for a list that must select something by itself.
func (n Names) Selection(text string) (List, error) {
	list, err := n.Globs(text)
	if err == nil && !list.HasInclusions() {
		return List{}, ErrOnlyExclusions
	}
	return list, err
}

// PlainGlobs parses a list that knows no exclusions.
func (n Names) PlainGlobs(text string) (List, error) {
	return n.compile(Items(text), false)
}

// GlobItems is Items for a list of globs, in which "! a" is one item.
func GlobItems(text string) []string {
	// Shells negate a class with "!", and path.Match would read that as its opposite.
	return Items(strings.ReplaceAll(looseExclusion.ReplaceAllString(text, "!"), "[!", "[^"))
}

func (n Names) compile(items []string, exclusions bool) (List, error) {
	if err := CheckSize(items, GlobCharacters); err != nil {
		return List{}, err
	}
	var list List
	names := map[*itemSet][]string{}
	for _, item := range items {
		set := &list.include
		if glob, excluded := strings.CutPrefix(item, "!"); excluded && exclusions {
			set, item = &list.exclude, glob
		}
		switch {
		case !n.canMatch(item):
			return List{}, fmt.Errorf("%.80q can match no %s%s", item, n.noun, n.suggest(item))
		case strings.ContainsAny(item, GlobCharacters):
			set.patterns = append(set.patterns, n.glob(item))
		default:
			names[set] = append(names[set], item)
		}
	}
	for set, spelledOut := range names {
		set.names = newNameSet(spelledOut)
	}
	return list, nil
}

func (n Names) glob(text string) pattern {
	// The clone lets go of the annotation that the text is a part of.
	text = strings.Clone(text)
	return pattern{text: text, isGlob: true, matches: n.matcher(text), size: globSize + globCharacterSize*len(text)}
}

func (n Names) matcher(glob string) func(string) bool {
	hideSlashes := func(text string) string {
		if n.starCrossesSlash {
			return strings.ReplaceAll(text, "/", " ")
		}
		return text
	}
	glob = hideSlashes(glob)
	slashes := strings.Count(glob, "/")
	return func(name string) bool {
		name = hideSlashes(name)
		matched, _ := path.Match(glob, name) // canMatch has checked the syntax
		// A class such as [^a] must not stand in for the slash in namespace/name.
		return matched && strings.Count(name, "/") == slashes
	}
}

// canMatch looks for a legal name that the glob matches.
func (n Names) canMatch(glob string) bool {
	if !strings.ContainsAny(glob, GlobCharacters) {
		return n.legal(glob)
	}
	if len(glob) > maxGlobLength || !globText.MatchString(glob) {
		return false
	}
	if _, err := path.Match(glob, ""); err != nil {
		return false
	}
	return n.legal(example(glob, "a")) || n.legal(example(glob, ""))
}

// example fills in a glob's wildcards. One that no character fits stays, and makes the name illegal.
func example(glob, star string) string {
	return globWildcard.ReplaceAllStringFunc(glob, func(wildcard string) string {
		if wildcard == "*" {
			return star
		}
		for character := range strings.SplitSeq(nameAlphabet, "") {
			if matched, _ := path.Match(wildcard, character); matched {
				return character
			}
		}
		return wildcard
	})
}

func (n Names) suggest(item string) string {
	const generalAdvice = "; write names, or globs with *, ? and [a-z]"
	if len(item) > maxGlobLength {
		return generalAdvice
	}
	respelled := respell.Replace(item)
	if strings.ContainsAny(item, `"'`) {
		respelled = strings.Trim(respelled, "[]") // a YAML list that was put in a string
	}
	for _, candidate := range []string{respelled, strings.ToLower(respelled)} {
		globs := Items(candidate)
		usable := len(globs) > 0 && len(globs) <= maxPatterns
		for _, glob := range globs {
			usable = usable && n.canMatch(glob)
		}
		if usable {
			return fmt.Sprintf("; did you mean %.80q?", candidate)
		}
	}
	return generalAdvice
}
