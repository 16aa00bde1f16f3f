package events

import (
	"fmt"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestWarningsAreGroupedAndSentWhenTheyChange(t *testing.T) {
	secret := func(namespace string) object.Ref {
		return object.Ref{Kind: object.Secret, Namespace: namespace, Name: "s"}
	}
	tracker := NewWarningTracker()
	set := func() []string {
		for i := range 1000 {
			source, target := plan.AboutName(secret("src")), secret(fmt.Sprintf("n%04d", 5*i+2))
			key := plan.QueueKey{Queue: "replication", Key: plan.Key{Ref: target}.Compact()}
			tracker.SetWarnings(key, []plan.Finding{source.Warning(plan.TargetConflict, "taken\x1b[2J").For(target)})
		}
		var messages []string
		events, _ := tracker.takeChanges()
		for _, event := range events {
			messages = append(messages, event.Message)
		}
		return messages
	}
	fixture.Equal(t, "first Events", set(), []string{"n0002/s, n0007/s, n0012/s and 997 more: taken [2J"})
	fixture.Equal(t, "Events for the same findings", set(), nil)
	fixture.Equal(t, "series", len(tracker.blocked()), 1)
}
