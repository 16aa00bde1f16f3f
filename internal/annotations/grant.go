package annotations

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Grants is a Namespace's consent for the sources in it. The zero Grants allows nothing.
type Grants struct {
	// Stated says that the Namespace has a grant, valid or not.
	Stated bool
	// Err is set if a grant is invalid. That grant then allows nothing.
	Err error

	pull, inject grantList
}

func readGrants(r *reader) Grants {
	// A misspelt key could be meant to narrow a grant.
	hasMisspeltKey := len(r.messages.problems) > 0
	var grants Grants
	grants.pull, _ = read(r, Granting, grantPullKey, parseGrantList(match.Targets))
	grants.inject, _ = read(r, Granting, grantInjectKey, parseGrantList(match.InjectionTargets))
	if hasMisspeltKey {
		grants = Grants{}
	}
	diagnostics := Diagnostics{messages: r.messages}
	grants.Stated = r.has(grantPullKey, grantInjectKey) || diagnostics.HasOwnError(Granting)
	if grants.Stated {
		grants.Err = diagnostics.Err(Granting)
	}
	return grants
}

// For returns the grants that cover a source. It does not know which sources can never be granted.
func (g Grants) For(source object.Ref) []Permit {
	return append(g.pull.permitsFor(source, grantPullKey), g.inject.permitsFor(source, grantInjectKey)...)
}

// IsToEveryone reports whether grant-pull lets any namespace have some source.
func (g Grants) IsToEveryone() bool {
	lists := slices.Collect(maps.Values(g.pull.byName))
	for _, grant := range g.pull.byGlob {
		lists = append(lists, grant.consumers)
	}
	return slices.ContainsFunc(lists, func(consumers match.List) bool { return listedIn(grantPullKey, consumers).IsEveryone() })
}

// IsInvalidFor reports whether a grant that could have covered the pull cannot be read.
func (g Grants) IsInvalidFor(pull Pull) bool {
	return g.Err != nil && pull.dialect == native
}

// grantedSources is the left side of an item: a kind, and a name or a glob.
type grantedSources struct {
	kind object.Kind
	glob string
}

// grantList has the consumers of each left side.
type grantList struct {
	byName map[grantedSources]match.List
	byGlob []globGrant
}

type globGrant struct {
	kind             object.Kind
	names, consumers match.List
}

// permitsFor lets an exclusion in any item override the inclusions in all of them.
func (l grantList) permitsFor(source object.Ref, key string) []Permit {
	var lists []NamespaceList
	if consumers, isNamed := l.byName[grantedSources{source.Kind, source.Name}]; isNamed {
		lists = append(lists, NamespaceList{Annotation: key, names: consumers})
	}
	for _, grant := range l.byGlob {
		if grant.kind == source.Kind && grant.names.Matches(source.Name) {
			lists = append(lists, NamespaceList{Annotation: key, names: grant.consumers})
		}
	}
	var permits []Permit
	for _, list := range lists {
		if list.names.HasInclusions() {
			audience := Audience{where: []selection{{list: list}}, except: lists, namesObjects: true}
			permits = append(permits, Permit{Audience: audience, Dialect: native, IsForCertificates: key == grantInjectKey, IsGrant: true})
		}
	}
	return permits
}

// parseGrantList reads items of the form [configmap:]nameGlob=consumer.
func parseGrantList(consumerNames match.Names) func(string) (grantList, error) {
	return func(text string) (grantList, error) {
		consumers, err := groupConsumers(match.GlobItems(match.Tighten(text, "=", "/", ":")))
		if err != nil {
			return grantList{}, err
		}
		list, includesAny := grantList{byName: map[grantedSources]match.List{}}, false
		for _, sources := range slices.SortedFunc(maps.Keys(consumers), grantedSources.compare) {
			grant := globGrant{kind: sources.kind}
			grant.names, err = match.Objects.PlainGlobs(sources.glob)
			if err != nil {
				return grantList{}, err
			}
			grant.consumers, err = consumerNames.Globs(strings.Join(consumers[sources], ","))
			if err != nil {
				return grantList{}, err
			}
			includesAny = includesAny || grant.consumers.HasInclusions()
			if grant.names.SpellsOut(sources.glob) {
				list.byName[sources] = grant.consumers
			} else {
				list.byGlob = append(list.byGlob, grant)
			}
		}
		if !includesAny {
			return grantList{}, errGrantsNothing
		}
		return list, nil
	}
}

var errGrantsNothing = errors.New("only excludes, with nothing to subtract from; add an item such as name=namespace")

func (a grantedSources) compare(b grantedSources) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.glob, b.glob))
}

// groupConsumers splits the items. "!name=consumer" is read as "name=!consumer".
func groupConsumers(items []string) (map[grantedSources][]string, error) {
	if err := match.CheckSize(items, match.GlobCharacters); err != nil {
		return nil, err
	}
	consumers := map[grantedSources][]string{}
	for _, item := range items {
		left, consumer, _ := strings.Cut(item, "=")
		left, excluded := strings.CutPrefix(left, "!")
		kind, glob, err := cutKind(left, "name=consumer")
		if err != nil {
			return nil, err
		}
		if glob == "" || consumer == "" {
			return nil, fmt.Errorf("has %.80q; write each item as name=namespace or name=namespace/name", item)
		}
		if excluded {
			consumer = "!" + consumer
		}
		sources := grantedSources{kind, glob}
		consumers[sources] = append(consumers[sources], consumer)
	}
	return consumers, nil
}

// grantItem is the item that would grant the source to the target.
func grantItem(source, target object.Ref) string {
	item := source.Name + "=" + pathOf(target)
	if source.Kind == object.ConfigMap {
		return "configmap:" + item
	}
	return item
}
