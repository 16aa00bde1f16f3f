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

// AppliedUnder returns the fields directly under a path that the first such tool sets, or nil. An entry of a list is named by its keys, as JSON.
func AppliedUnder(meta metav1.Object, path ...string) *AppliedFields {
	for _, entry := range meta.GetManagedFields() {
		if entry.Operation != metav1.ManagedFieldsOperationApply || entry.FieldsV1 == nil {
			continue
		}
		applied := &AppliedFields{Manager: entry.Manager}
		for name := range fieldsUnder(entry.FieldsV1.GetRawBytes(), path) {
			if _, field, isField := strings.Cut(name, ":"); isField && len(field) <= maxAppliedName && len(applied.Fields) < maxAppliedFields {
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
		if entry.FieldsV1 == nil || entry.Time == nil || !entry.Time.After(changed) {
			continue
		}
		isOnlyThere := true
		for i, step := range path {
			fields := fieldsUnder(entry.FieldsV1.GetRawBytes(), path[:i])
			isOnlyThere = isOnlyThere && len(fields) == 1 && fields["f:"+step] != nil
		}
		if isOnlyThere {
			changed = entry.Time.Time
		}
	}
	return changed
}

func fieldsUnder(set json.RawMessage, path []string) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(set, &fields) != nil || len(path) == 0 {
		return fields
	}
	if entry, isEntry := fields["k:"+path[0]]; isEntry {
		return fieldsUnder(entry, path[1:])
	}
	return fieldsUnder(fields["f:"+path[0]], path[1:])
}

// Has takes a nil AppliedFields.
func (a *AppliedFields) Has(field string) bool {
	return a != nil && slices.Contains(a.Fields, field)
}
