// Package fleet is the stored format of the report that each cluster keeps in a Lease on its hub. A hub and its clusters are upgraded
// at different times, so every later release must read it. docs/fleet.md describes it for users.
package fleet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// LeaseName is that of the Lease in each cluster's namespace.
const LeaseName = "keyferry-cluster"

// docs/annotations.md states these limits.
const (
	MaxObjects = 1000
	// MaxWorkloads is how many with stale Pods an entry names.
	MaxWorkloads = 5
	// maxSize leaves room for other annotations within the 256 KiB of an object.
	maxSize = 250_000
	// entrySize is more than an entry takes without its name and workloads.
	entrySize = 230
	maxWord   = 64
)

// format is raised only by a change that an earlier hub must not take as evidence.
const format = 1

// Report has no value and no hash. To the hub it is a tenant's input.
type Report struct {
	Format int `json:"format"`
	// Cluster is the UID of the spoke's mirror namespace, which tells two clusters with one credential apart.
	Cluster string `json:"cluster"`
	// Keyferry is the spoke's version.
	Keyferry string `json:"keyferry"`
	// Entries are by Name.
	Entries map[Name]Entry `json:"objects,omitempty"`
}

// Name is that of a copy on the hub and of its mirror, as secret/NAME or configmap/NAME.
type Name string

// NameOf leaves the namespace out.
func NameOf(ref object.Ref) Name {
	return Name(strings.ToLower(string(ref.Kind)) + "/" + ref.Name)
}

// In returns the object of that name in a namespace.
func (n Name) In(namespace string) object.Ref {
	if name, isSecret := strings.CutPrefix(string(n), "secret/"); isSecret {
		return object.Ref{Kind: object.Secret, Namespace: namespace, Name: name}
	}
	return object.Ref{Kind: object.ConfigMap, Namespace: namespace, Name: strings.TrimPrefix(string(n), "configmap/")}
}

// Entry is about one object.
type Entry struct {
	// UID and Version are those of the copy on the hub that the mirror equals. They are empty if it equals none.
	UID     types.UID `json:"uid,omitempty"`
	Version string    `json:"version,omitempty"`
	// Tokens has that of the mirror, and that of a write which may have been made since. HeldToken is that of a mirror which is held.
	Tokens    []string `json:"tokens,omitempty"`
	HeldToken string   `json:"heldToken,omitempty"`
	Progress
	// Pods is nil until they have been checked for this version.
	Pods *Pods `json:"pods,omitempty"`
}

// Progress is how far a mirror's value has come in its cluster.
type Progress struct {
	State  State  `json:"state"`
	Reason Reason `json:"reason,omitempty"`
	// Targets counts those that have the value.
	Targets int `json:"targets,omitempty"`
	// IsUnproven says that nothing fails, and that nothing shows the value to work either.
	IsUnproven bool `json:"unproven,omitempty"`
	// Changed is when a workload that vouches for the value may last have failed, in seconds since 1970 by the spoke's clock.
	Changed int64 `json:"changed,omitempty"`
}

// Pods is the result of keyferry verify in the cluster, with --strict=false.
type Pods struct {
	Stale   int `json:"stale,omitempty"`
	Unknown int `json:"unknown,omitempty"`
	Mounted int `json:"mounted,omitempty"`
	// Workloads has the first of what is not current.
	Workloads []object.Ref `json:"workloads,omitempty"`
}

// AreCurrent reports whether the Pods have been checked, and no later look could find them better.
func (p *Pods) AreCurrent() bool {
	return p != nil && p.Stale+p.Unknown+p.Mounted == 0
}

// State is one word for a Progress.
type State string

// The states.
const (
	Delivering State = "delivering"
	Rolling    State = "rolling"
	Done       State = "done"
	Blocked    State = "blocked"
	Held       State = "held"
)

// States has them in the order in which they are listed.
var States = []State{Done, Delivering, Rolling, Blocked, Held}

// Reason says why an object is blocked or held.
type Reason string

// The reasons.
const (
	TargetConflict    Reason = "TargetConflict"
	SourceUnusable    Reason = "SourceUnusable"
	InvalidAnnotation Reason = "InvalidAnnotation"
	TargetsStuck      Reason = "TargetsStuck"
	WorkloadsStuck    Reason = "WorkloadsStuck"
	HubWentBack       Reason = "HubWentBack"
)

// causes has the hub's own words for each reason, so that no text of a spoke's gets into an Event.
var causes = map[Reason]string{
	TargetConflict:    "another object has the mirror's name, or the mirror asks to be filled",
	SourceUnusable:    "the cluster cannot use the copy",
	InvalidAnnotation: "the mirror has an invalid annotation",
	TargetsStuck:      "the value does not reach all the mirror's targets, or does not suit them",
	WorkloadsStuck:    "a workload there does not come to run on the value",
	HubWentBack:       "the hub has forgotten the mirror's last write, as after a restore, so its copy may be older",
}

// Describe continues a sentence that ends in "since".
func (p Progress) Describe() string {
	switch p.State {
	case Delivering:
		return "the value is still on its way to the mirror or its targets"
	case Rolling:
		return "workloads there are still being restarted, or are not available"
	}
	return causes[p.Reason]
}

// HasRoom reports whether a report can list that many objects, whose names have that many bytes together.
func HasRoom(objects, nameBytes int) bool {
	return objects <= MaxObjects && objects*entrySize+nameBytes <= maxSize
}

// Encode leaves the names of workloads out if the report would otherwise be too large.
func (r Report) Encode() string {
	r.Format = format
	if !word.MatchString(r.Keyferry) {
		r.Keyferry = "unknown"
	}
	text, _ := json.Marshal(r) // Strings and numbers always encode.
	if len(text) > maxSize {
		r.Entries = maps.Clone(r.Entries)
		for name, entry := range r.Entries {
			if entry.Pods != nil {
				entry.Pods = &Pods{Stale: entry.Pods.Stale, Unknown: entry.Pods.Unknown, Mounted: entry.Pods.Mounted}
				r.Entries[name] = entry
			}
		}
		text, _ = json.Marshal(r)
	}
	return string(text)
}

var word = regexp.MustCompile(fmt.Sprintf(`^[A-Za-z0-9._+()-]{0,%d}$`, maxWord))

// Decode returns errors that continue the sentence "the report", and quote nothing of it.
func Decode(text string) (*Report, error) {
	// Each object of JSON is far larger once it is decoded.
	if strings.Count(text, "{") > 1+MaxObjects*(2+MaxWorkloads)+1 {
		return nil, errManyObjects
	}
	var r Report
	switch {
	case json.Unmarshal([]byte(text), &r) != nil:
		return nil, errors.New("is not the JSON that keyferry writes")
	case r.Format != format:
		return nil, errors.New("has a format that this version of keyferry does not know")
	case len(r.Entries) > MaxObjects:
		return nil, errManyObjects
	case r.Cluster == "" || !word.MatchString(r.Cluster) || !word.MatchString(r.Keyferry):
		return nil, errors.New("does not name its cluster and version as keyferry does")
	}
	for name, entry := range r.Entries {
		if ref := name.In(""); NameOf(ref) != name || match.Objects.Check(ref.Name) != nil || !entry.isValid() {
			return nil, errors.New("has an entry with an unknown state, reason or kind, an illegal name, or too many tokens or workloads")
		}
	}
	return &r, nil
}

var errManyObjects = fmt.Errorf("has more than %d objects, which is the limit", MaxObjects)

// CanName reports whether a hub takes the object among the Workloads. A tenant of the spoke can give a Pod an owner of any name.
func CanName(ref object.Ref) bool {
	return word.MatchString(string(ref.Kind)) && word.MatchString(ref.Namespace) && match.Objects.Check(ref.Name) == nil
}

func (e Entry) isValid() bool {
	pods := cmp.Or(e.Pods, &Pods{})
	isNoWord := func(text string) bool { return !word.MatchString(text) }
	isNoObject := func(ref object.Ref) bool { return !CanName(ref) }
	return slices.Contains(States, e.State) && (e.State == Blocked || e.State == Held) == (causes[e.Reason] != "") && !isNoWord(string(e.Reason)) &&
		len(e.Tokens) <= 2 && !slices.ContainsFunc(append([]string{string(e.UID), e.Version, e.HeldToken}, e.Tokens...), isNoWord) &&
		min(e.Targets, pods.Stale, pods.Unknown, pods.Mounted) >= 0 && max(pods.Stale, pods.Unknown, pods.Mounted) <= math.MaxInt32 &&
		len(pods.Workloads) <= MaxWorkloads && !slices.ContainsFunc(pods.Workloads, isNoObject)
}
