package sources

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/certs"
	"github.com/keyferry/keyferry/internal/object"
)

// This file says whether a source that is itself a target is whole. It goes by the object alone, so every queue and every command gets the same answer.

// ErrUnfilled is a target whose own writers have not caught up: it lacks some of its data, or a key was made from data that has changed since.
var ErrUnfilled = errors.New("it is itself a target, and has not been filled yet")

// isHalfBuilt reports whether any of the keys that leave under these names is still to be written. Without names, any key counts that leaves.
func isHalfBuilt(o *informers.Loaded, names []string) bool {
	// Earlier data was whole when it was recorded, though it may lack a key that the present template has.
	if o.HasEarlierData() {
		return false
	}
	// Nobody can tell which keys an invalid annotation was meant to fill.
	if o.Rules.HasOwnError(annotations.Filling) {
		return true
	}
	lagging, _ := laggingFills(o)
	return slices.ContainsFunc(lagging, func(fill annotations.Fill) bool {
		if len(names) == 0 {
			return !fill.NamesKeys() || slices.ContainsFunc(fill.Keys, func(key string) bool { return len(annotations.OutputsOf(key, o.Rules.Filters...)) > 0 })
		}
		return slices.ContainsFunc(names, func(name string) bool {
			keys := annotations.InputsOf(name, o.Rules.Filters...)
			if fill.NamesKeys() {
				return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(fill.Keys, key) })
			}
			return !slices.ContainsFunc(keys, func(key string) bool { return !o.Data[key].Empty() })
		})
	})
}

var laggingFills = informers.MemoizeLoaded(func(o *informers.Loaded) (annotations.Fills, error) {
	return slices.DeleteFunc(o.Rules.Fills(), func(fill annotations.Fill) bool { return hasCaughtUp(o, fill) }), nil
})

func hasCaughtUp(o *informers.Loaded, fill annotations.Fill) bool {
	content, parts := o.Content(), o.Rules.Parts()
	switch fill.Method {
	case annotations.ByPull:
		pulled := annotations.PulledKeys(content)
		if pulled == nil {
			// A pull that replaces the data leaves no mark.
			return !slices.ContainsFunc(fill.Links[0].Pulls, func(pull annotations.Pull) bool { return pull.Merge }) && !o.Data.IsBlank()
		}
		return sets.KeySet(o.Data).HasAll(pulled...)
	case annotations.ByGenerator:
		return HasGeneratedValues(o) && sets.New(annotations.GeneratedKeys(content)...).HasAll(fill.Keys...) && !parts.AsksForNewValues(annotations.LastGeneration(content, ""))
	case annotations.ByInjection:
		injection := o.Rules.Injection()
		return injection.Optional || certs.LooksLikeBundle(o.Data[injection.Key].Reveal()) && (injection.TruststoreKey == "" || !o.Data[injection.TruststoreKey].Empty())
	case annotations.ByTemplate:
		return sets.New(annotations.TemplateKeys(content)...).HasAll(fill.Keys...) && parts.Template.Fits(o.Data)
	case annotations.ByKeystore:
		store, err := KeystoreOf(parts.Keystore, o.Data)
		return err == nil && store == o.Data[parts.Keystore.Key]
	}
	return true
}

// maxPassword is as long as the longest generated value.
const maxPassword = 2048

// ErrPassword is a password of a keystore that Java would not take.
var ErrPassword = fmt.Errorf("Java needs a password of 1 to %d printable ASCII characters", maxPassword) //nolint:staticcheck // Java is a name.

// KeystoreOf returns the store for the certificate and key in the data. The same data always gives the same store.
func KeystoreOf(k *annotations.Keystore, data object.Data) (object.Value, error) {
	pair, err := certs.ParsePair(data)
	if err != nil {
		return object.Value{}, err
	}
	password := object.NewValue(certs.DefaultPassword)
	if k.PasswordKey != "" {
		password = data[k.PasswordKey]
	}
	if text := password.Reveal(); text == "" || len(text) > maxPassword || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }) {
		return object.Value{}, ErrPassword
	}
	store, err := pair.Completed(certs.Salvage(data[object.CAKey].Reveal())).Keystore(k.Profile, password)
	return object.NewValue(store), err
}

// waitsInCircle reports whether the source cannot be filled before the target is, because it needs, by some chain, a key that keyferry writes there.
func (g Graph) waitsInCircle(target object.Ref, source *informers.Object) bool {
	seen := sets.New(source.Ref())
	for waiting := []*informers.Object{source}; len(waiting) > 0 && len(seen) <= maxLinks; waiting = waiting[1:] {
		o := waiting[0]
		for _, fill := range o.Rules.Fills() {
			for _, link := range fill.Links {
				from := g.follow(o.Ref(), link).From
				if from == nil || seen.Has(link.Source) || !readsWrittenKey(link, from) {
					continue
				}
				if link.Source == target {
					return true
				}
				seen.Insert(link.Source)
				waiting = append(waiting, from)
			}
		}
	}
	return false
}

func readsWrittenKey(link annotations.Link, source *informers.Object) bool {
	fills := source.Rules.Fills()
	return len(link.KeysRead()) == 0 || slices.ContainsFunc(exportedAs(source, link.KeysRead()), func(n node) bool { return len(fills.Writing(n.key)) > 0 })
}
