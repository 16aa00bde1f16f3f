package annotations

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// docs/annotations.md states these limits, and the format of the marks.
const (
	// MaxFollowed is how many objects one workload may follow.
	MaxFollowed = 200
	// MaxSlots is how many sources one rollout counts for.
	MaxSlots = 64

	// A longer mark was not written by keyferry, and counts as absent.
	maxUsedDataMark = 64 << 10
	maxRolloutMark  = 4 << 10
)

// WorkloadMarks is what keyferry records on a workload. A mark that cannot be read is zero.
type WorkloadMarks struct {
	UsedData UsedData
	Rollout  Rollout
	// These say which of the two annotations the workload has, readable or not.
	HasUsedData, HasRollout bool
}

// UsedData says which data the pods were last started with.
type UsedData struct {
	// KeyTag tells which key the digests were made with, and for which workload.
	KeyTag string
	// Objects has each object by its kind and name.
	Objects map[LocalRef]Digest
}

// LocalRef names an object of the workload's own namespace.
type LocalRef struct {
	Kind object.Kind
	Name string
}

// In returns the whole reference.
func (r LocalRef) In(namespace string) object.Ref {
	return object.Ref{Kind: r.Kind, Namespace: namespace, Name: r.Name}
}

// Digest stands for the used keys of one object, and for their values.
type Digest struct {
	Keys, Values string
}

// Rollout is a change of data that has not reached every pod yet. The zero Rollout is none.
type Rollout struct {
	Started time.Time
	// Items has the tags of the sources that it counts for, one item that lists the templates of the old pods, and one for a Rollout's revision.
	Items []string
	// Signature shows that keyferry wrote it on this workload.
	Signature string
}

func readWorkloadMarks(annotations map[string]string) WorkloadMarks {
	usedData, hasUsedData := annotations[usedDataMark]
	rollout, hasRollout := annotations[rolloutMark]
	return WorkloadMarks{UsedData: parseUsedData(usedData), Rollout: parseRollout(rollout), HasUsedData: hasUsedData, HasRollout: hasRollout}
}

func parseUsedData(text string) UsedData {
	items := match.Items(text)
	if len(items) == 0 || len(items) > MaxFollowed+1 || len(text) > maxUsedDataMark {
		return UsedData{}
	}
	used := UsedData{KeyTag: strings.TrimPrefix(items[0], "key="), Objects: map[LocalRef]Digest{}}
	for _, item := range items[1:] {
		named, digest, _ := strings.Cut(item, "=")
		kind, name, err := cutKind(named, "name")
		keys, values, isWhole := strings.Cut(digest, ".")
		if err != nil || !isWhole {
			return UsedData{}
		}
		used.Objects[LocalRef{kind, name}] = Digest{Keys: keys, Values: values}
	}
	return used
}

func (u UsedData) String() string {
	if u.KeyTag == "" {
		return ""
	}
	var items []string
	for ref, digest := range u.Objects {
		items = append(items, fmt.Sprintf("%s:%s=%s.%s", strings.ToLower(string(ref.Kind)), ref.Name, digest.Keys, digest.Values))
	}
	slices.Sort(items)
	return strings.Join(slices.Insert(items, 0, "key="+u.KeyTag), ",")
}

func parseRollout(text string) Rollout {
	fields := strings.Fields(text)
	if len(fields) != 3 || len(text) > maxRolloutMark {
		return Rollout{}
	}
	started, err := time.Parse(time.RFC3339, fields[0])
	items := match.Items(fields[1])
	if err != nil || len(items) > 2*MaxSlots+2 {
		return Rollout{}
	}
	return Rollout{Started: started, Items: items, Signature: fields[2]}
}

func (r Rollout) String() string {
	if len(r.Items) == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s %s", r.Started.UTC().Format(time.RFC3339), strings.Join(r.Items, ","), r.Signature)
}

// Annotations returns both marks. An empty value means none.
func (m WorkloadMarks) Annotations() map[string]string {
	return map[string]string{usedDataMark: m.UsedData.String(), rolloutMark: m.Rollout.String()}
}

// RestartedAt returns when keyferry or kubectl last restarted the pods of a template. It is zero if neither has.
func RestartedAt(template *metav1.ObjectMeta) time.Time {
	// A time that cannot be read is zero.
	byKeyferry, _ := time.Parse(time.RFC3339, template.Annotations[RestartedAtMark])
	byKubectl, _ := time.Parse(time.RFC3339, template.Annotations["kubectl.kubernetes.io/restartedAt"])
	if byKubectl.After(byKeyferry) {
		return byKubectl
	}
	return byKeyferry
}
