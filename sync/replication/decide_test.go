package replication_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/replication"
)

// copyAt returns a copy of src/s as keyferry writes it.
func copyAt(namespace string, data Map) Object {
	return Secret(namespace+"/s", data, "state.keyferry.io/source", "src/s", "state.keyferry.io/place", namespace+"/s",
		"state.keyferry.io/dialect", "native", "state.keyferry.io/deletion-policy", "Delete").Labelled(managedBy, "keyferry")
}

func TestDecisionTable(t *testing.T) {
	source, elsewhere := Secret("src/s", one, to, "team-a"), Secret("src/s", one, to, "team-b")
	another := Secret("other/s", two, to, "team-a")
	replica := copyAt("team-a", one)
	deleting, immutable := replica, replica
	deleting.DeletionTimestamp, immutable.Immutable = new(metav1.Now()), true

	tests := map[string]struct {
		objects []Object
		// namespace edits team-a.
		namespace        func(*corev1.Namespace)
		sourceNamespaces string
		maxDeletes       int
		listed           []string
		// sourceJustDeleted leaves the event for the source's deletion unhandled.
		sourceJustDeleted bool
		want              string
	}{
		"the namespace is terminating": {
			objects: []Object{source}, namespace: func(n *corev1.Namespace) { n.Status.Phase = corev1.NamespaceTerminating }},
		"the namespace has an invalid annotation": {
			objects: []Object{replica}, namespace: func(n *corev1.Namespace) { n.Annotations = Map{accept: ""} }, want: "note:Frozen@team-a"},

		"the name is free and selected":          {objects: []Object{source}, want: "create Selected"},
		"two sources select a free name":         {objects: []Object{another, source}, want: "create Selected Warning:TargetConflict@src/s"},
		"the name is free and not selected":      {objects: []Object{elsewhere}},
		"a predecessor's copy fits a source":     {objects: []Object{Secret("src/s", one, enabled, "true"), replikatorCopy(one)}, want: "adopt Adoptable"},
		"a predecessor's copy fits no source":    {objects: []Object{replikatorCopy(one)}, want: "note:Orphaned@team-a/s"},
		"a predecessor's copy asks to be filled": {objects: []Object{replikatorCopy(one).Annotated(pullFrom, "a/b")}, want: "update HasOwnRules"},
		"a deleted source had the name": {
			objects: []Object{source, copyAt("team-b", one).Annotated("state.keyferry.io/source", "team-a/s")}, want: "create Selected after 3s"},
		"a user's object has the name": {objects: []Object{source, Secret("team-a/s", one)}, want: "Warning:TargetConflict@src/s"},

		"the copy may be the last to have a generated value": {
			objects: []Object{replica.Annotated("state.keyferry.io/generated-in", "src/s/uid")}, want: "note:DeletionHeld@src/s Warning:DeletionHeld@src/s"},

		"a wanted copy is equal":         {objects: []Object{source, replica}, want: "in-sync"},
		"a wanted copy differs":          {objects: []Object{source.Holding(two), replica}, want: "update OutOfDate"},
		"a wanted copy has another type": {objects: []Object{source.Typed("custom"), replica}, want: "replace CannotUpdate"},
		"a wanted copy is immutable":     {objects: []Object{source.Holding(two), immutable}, want: "replace CannotUpdate"},
		"another source wants it too":    {objects: []Object{another, source, replica}, want: "in-sync Warning:TargetConflict@other/s"},

		"the source is unknown":       {objects: []Object{replica}, listed: []string{"team-a"}, want: "Warning:SourceUnavailable@team-a/s"},
		"the source is invalid":       {objects: []Object{source.Annotated(to, ""), replica}, want: "note:Frozen@src/s"},
		"a flag refuses the source":   {objects: []Object{source, replica}, sourceNamespaces: "other", want: "Warning:PushRefused@src/s"},
		"the copy's dialect is off":   {objects: []Object{replica.Annotated("state.keyferry.io/dialect", "kubed")}, want: "Warning:DialectOff@team-a/s"},
		"Keep is not on the copy yet": {objects: []Object{elsewhere.Annotated(policy, "Keep"), replica}, want: "update RetentionChanged"},
		"Keep is on the copy": {
			objects: []Object{another, replica.Annotated("state.keyferry.io/deletion-policy", "Keep")}, want: "note:Kept@src/s Warning:TargetConflict@other/s"},
		"the copy is being deleted": {objects: []Object{deleting}},

		"the copy has an invalid rule": {objects: []Object{replica.Annotated("keyferry.io/pull-form", "a/b")}, want: "Warning:InvalidAnnotation@team-a/s"},

		"the source has only just been deleted":  {objects: []Object{replica}, sourceJustDeleted: true},
		"a longer delay is not on the copy yet":  {objects: []Object{elsewhere.Annotated(missingDelay, "1h"), replica}, want: "update RetentionChanged"},
		"the source's list matches nothing":      {objects: []Object{source.Annotated(to, "nowhere"), replica}, want: "note:NothingSelected@src/s"},
		"the source's list has a slip":           {objects: []Object{source.Annotated(to, "taem-a"), replica}, want: "Warning:NearMiss@src/s"},
		"too many copies are unwanted":           {objects: []Object{replica, copyAt("team-b", one)}, maxDeletes: 1, want: "note:DeletionHeld@src/s"},
		"an unwanted copy has a push":            {objects: []Object{replica.Annotated(to, "*")}, want: "update SourceDeleted after 3s"},
		"another copy is about to be the source": {objects: []Object{replica, copyAt("team-b", one).Annotated(to, "*")}, want: "after 3s note:Waiting@src/s"},
		"an unwanted copy has a pull":            {objects: []Object{replica.Annotated("keyferry.io/pull-from", "a/b")}, want: "update SourceDeleted after 3s"},
		"an unwanted copy has keys of its own": {
			objects: []Object{elsewhere, replica.Annotated("state.keyferry.io/merged-keys", "")}, want: "update NotSelected after 3s"},
		"another source wants an unwanted copy": {objects: []Object{another, replica}, want: "update SourceDeleted after 3s"},
		"nobody wants the copy":                 {objects: []Object{elsewhere, replica}, want: "delete NotSelected after 3s"},
		"the namespace refuses the copy": {
			objects: []Object{source, replica}, namespace: func(n *corev1.Namespace) { n.Annotations = Map{accept: "other"} },
			want: "delete NotAccepted after 3s Warning:PushRefused@src/s"},
	}

	rowsTaken := map[int]bool{}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.Config.Dialects, c.Config.Namespaces, c.Config.MaxDeletes = annotations.DefaultDialects(), test.listed, test.maxDeletes
				if test.sourceNamespaces != "" {
					c.Config.SourceNamespaces = c.Globs(test.sourceNamespaces)
				}
				if test.namespace != nil {
					c.EditNamespace("team-a", test.namespace)
				}
				c.Create(test.objects...)
				c.Command(func(ctx context.Context, w *kfsync.Wiring) {
					r := inspect(w)
					if test.sourceJustDeleted {
						r.SeeAlive(harness.RefOf(source))
					}
					row, decided, err := r.Decide(ctx, harness.RefOf(replica))
					c.Must(err)
					rowsTaken[row] = true
					Equal(t, "decision", decided, test.want)
				})
			})
		})
	}
	Equal(t, fmt.Sprint("number of rows among ", slices.Sorted(maps.Keys(rowsTaken))), len(rowsTaken), replication.Rows)
}
