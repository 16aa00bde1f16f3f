package factory

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AppliedFields is some fields that a tool sets by server-side apply, as Helm 4 and Flux do. If keyferry
// changes one, that tool's next apply fails with a conflict, or puts its own value back.
type AppliedFields struct {
	Manager string
	Fields  []string
}

// The names in managedFields are anyone's, and stay in memory.
const (
	maxAppliedFields = 20
	maxAppliedName   = 253
)

// Appliers has all that such tools set on one object.
type Appliers []applier

type applier struct {
	manager string
	owned   map[string]any
}

// AppliersOf decodes the object's managedFields.
func AppliersOf(meta metav1.Object) Appliers {
	var all Appliers
	for _, entry := range meta.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			all = append(all, applier{entry.Manager, OwnedFields(entry)})
		}
	}
	return all
}

// Under returns the fields directly under a path that the first such tool sets, or nil.
func (all Appliers) Under(path ...string) *AppliedFields {
	for _, a := range all {
		owned := a.owned
		for _, step := range path {
			owned, _ = owned[step].(map[string]any)
		}
		applied := &AppliedFields{Manager: a.manager}
		for field := range owned {
			if len(field) <= maxAppliedName && len(applied.Fields) < maxAppliedFields {
				applied.Fields = append(applied.Fields, field)
			}
		}
		if len(applied.Fields) > 0 {
			return applied
		}
	}
	return nil
}

// LastChangeUnder returns a time at which a field under the path is known to have changed, or zero. Only a manager that has
// set nothing else tells that, as Reloader or kubectl set image does for a pod template.
func LastChangeUnder(meta metav1.Object, path ...string) (changed time.Time) {
	for _, entry := range meta.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(changed) && entry.FieldsV1 != nil && isOnlyUnder(entry.FieldsV1.GetRawBytes(), path) {
			changed = entry.Time.Time
		}
	}
	return changed
}

// isOnlyUnder decodes one level of a manager's fields at a time. Most managers fail at the first or second, and the rest of their fields would be garbage.
func isOnlyUnder(fields json.RawMessage, path []string) bool {
	for _, step := range path {
		var level map[string]json.RawMessage
		if json.Unmarshal(fields, &level) != nil {
			return false
		}
		// A dot stands for the level itself.
		delete(level, ".")
		if fields = level["f:"+step]; fields == nil || len(level) > 1 {
			return false
		}
	}
	return true
}

// OwnedFields returns the names of a manager's fields, nested as in the object, or nil if they cannot be read.
// An entry of a list is named by its keys, such as {"name":"web"}.
func OwnedFields(entry metav1.ManagedFieldsEntry) map[string]any {
	var set map[string]any
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set) != nil {
		return nil
	}
	return withoutPrefixes(set)
}

// withoutPrefixes turns {"f:data": {".": {}, "f:key": {}}} into {"data": {"key": {}}}.
func withoutPrefixes(set map[string]any) map[string]any {
	plain := make(map[string]any, len(set))
	for name, value := range set {
		if _, field, hasPrefix := strings.Cut(name, ":"); hasPrefix {
			children, _ := value.(map[string]any)
			plain[field] = withoutPrefixes(children)
		}
	}
	return plain
}

// Has takes a nil AppliedFields.
func (a *AppliedFields) Has(field string) bool {
	return a != nil && slices.Contains(a.Fields, field)
}
