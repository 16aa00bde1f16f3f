package annotations

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
)

// This file is the one model of what an object is filled from. Consent, cycles, limits, key ownership and
// explain go by it, and know no particular Method.

// Method is a way in which keyferry puts data into an object, such as a pull or a template.
type Method struct {
	// Name is what messages call it.
	Name string
	// Activity has the annotations that govern it.
	Activity Activity
}

// fillsBy has a row for each Method of Secrets and ConfigMaps, each after those whose keys it may read. A row returns nil if the object does not ask for it.
var fillsBy = []func(*Rules) *Fill{
	(*Rules).fillByCopy,
	(*Rules).fillByIssuing,
	(*Rules).fillByPull,
	(*Rules).fillByGenerating,
	(*Rules).fillByInjection,
	(*Rules).fillByTemplate,
	(*Rules).fillByKeystore,
}

// Filling is the activities of the Methods that an object can ask for.
const Filling = Pulling | Injecting | Building

// Fill is what one Method puts into an object.
type Fill struct {
	Method Method
	// Keys are those that its annotations name. With none, it writes the keys that its sources have, less those that another Fill names.
	Keys  []string
	Links []Link
	// Reads has the keys of the object itself that it is made from.
	Reads []string
}

// AllKeys stands for every key of a source that the Method can use.
const AllKeys = "*"

// Link is one source of a Fill.
type Link struct {
	Source object.Ref
	// Name is what a template calls the source.
	Name string
	// Key is the key that is read, or AllKeys.
	Key string
	// References has the keys that a template reads. With any, they take the place of AllKeys.
	References []string
	// Filter is the target's own. It may be nil.
	Filter  *Filter
	Consent Consent
	// Pulls are the requests of which the source must allow one, in order of precedence. Only OfSource has any.
	Pulls []Pull
	// IsOptional says that a refusal is only a note.
	IsOptional bool
}

// KeysRead returns the keys that the link reads by name. It is empty if the link takes whatever the source has.
func (l Link) KeysRead() []string {
	if l.Key == AllKeys {
		return l.References
	}
	return []string{l.Key}
}

// Consent says who must agree to a Link.
type Consent uint8

// The consents.
const (
	// OfSource is an annotation on the source, or a grant on its Namespace.
	OfSource Consent = iota
	// OfSelection is the source's push, which must select the target.
	OfSelection
	// OfOperator is the operator's choice of the service CA, whose certificate any target may have.
	OfOperator
)

// Fills is all that is put into one object.
type Fills []Fill

// Fills returns those that are in effect. A copy has only that by its source.
func (r *Rules) Fills() Fills {
	var fills Fills
	for _, fillBy := range fillsBy {
		if fill := fillBy(r); fill != nil {
			fills = append(fills, *fill)
		}
	}
	return fills
}

// Sources returns the source of each link, in order.
func (fills Fills) Sources() []object.Ref {
	var sources []object.Ref
	for _, fill := range fills {
		for _, link := range fill.Links {
			sources = append(sources, link.Source)
		}
	}
	return sources
}

// FirstSource is the source that a target is queued and listed under, or else the target itself.
func (fills Fills) FirstSource(target object.Ref) object.Ref {
	return append(fills.Sources(), target)[0]
}

// Writing returns the Fills that may write the key, which can be AllKeys. One that names the key is its only writer.
func (fills Fills) Writing(key string) Fills {
	if key == AllKeys {
		return fills
	}
	if i := slices.IndexFunc(fills, func(fill Fill) bool { return slices.Contains(fill.Keys, key) }); i >= 0 {
		return fills[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(fills), Fill.NamesKeys)
}

// NamesKeys reports whether the annotations say which keys it writes.
func (f Fill) NamesKeys() bool {
	return len(f.Keys) > 0
}

// sharedKeys returns a problem for each key that two Methods name. It freezes both, but never the renewal of a certificate.
func (fills Fills) sharedKeys() []problem {
	var problems []problem
	methods := map[string]Method{}
	for _, fill := range fills {
		for _, key := range fill.Keys {
			if first, isTaken := methods[key]; isTaken && first != fill.Method {
				text := fmt.Sprintf("the %s and the %s both write the key %q; give the %[2]s another", first.Name, fill.Method.Name, key)
				problems = append(problems, problem{Problem: &Problem{Text: text}, dialect: native, activity: (first.Activity | fill.Method.Activity) &^ Issuing})
				break
			}
			methods[key] = fill.Method
		}
	}
	return problems
}

// MayName reports whether the annotations of an object in that namespace, which need not be valid, seem to name the source.
func MayName(annotations map[string]string, namespace string, source object.Ref) bool {
	words := sets.New(namespace)
	for key, value := range annotations {
		if !strings.HasPrefix(key, markPrefix) && !wholeObjectKeys.Has(key) {
			words.Insert(strings.FieldsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.' })...)
		}
	}
	return words.HasAll(source.Namespace, source.Name)
}
