package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func secret(namespace string) object.Ref {
	return object.Ref{Kind: object.Secret, Namespace: namespace, Name: "s"}
}

func widePlans() map[plan.QueueKey]plan.Plan {
	plans, source := map[plan.QueueKey]plan.Plan{}, plan.Subject{Ref: secret("src")}
	for i := range 5000 {
		target := secret(fmt.Sprintf("n%04d", i))
		p := plan.Plan{Steps: []plan.Step{plan.InSyncStep(source.Ref, target)}}
		switch i % 5 {
		case 0:
			p.Steps[0].Action, p.Steps[0].Why = plan.Create, plan.Because(plan.Selected, "new")
		case 1:
			p.Steps[0].Action, p.Steps[0].Why = plan.Delete, plan.Because(plan.NotSelected, "old")
			p.Delay.Duration = 3 * time.Second
		case 2:
			p = plan.Only(source.Warning(plan.TargetConflict, "taken\x1b[2J").For(target))
		case 3:
			p = plan.Only(plan.Subject{Ref: target}.Note(plan.Orphaned, "left"))
		}
		plans[plan.QueueKey{Queue: "replication", Key: plan.Key{Ref: target}.Compact()}] = p
	}
	return plans
}

func wideStatus(namespace string, all bool) *Report {
	builder := NewBuilder(namespace, all)
	for key, p := range widePlans() {
		builder.Planned(key, p)
	}
	return builder.Report()
}

func TestTextStaysShortAtThousandsOfNamespaces(t *testing.T) {
	var text strings.Builder
	status := wideStatus("", false)
	fixture.Equal(t, "error", status.WriteText(&text), nil)
	fixture.Equal(t, "text", text.String(), `replication:
  create   Secret src/s -> Secret n0000/s, n0005/s, n0010/s and 997 more
           Selected: new
  delete   Secret src/s -> Secret n0001/s, n0006/s, n0011/s and 997 more (after 3s)
           NotSelected: old
  blocked  Secret src/s -> Secret n0002/s, n0007/s, n0012/s and 997 more
           TargetConflict: taken [2J
  note     Secret n0003/s, Secret n0008/s, Secret n0013/s and 997 more
           Orphaned: left
Total: 1000 create, 1000 delete, 1000 blocked, 1000 note, 1000 in-sync
`)
	fixture.Equal(t, "items", len(status.Items), 4000)
	fixture.Equal(t, "items with all", len(wideStatus("", true).Items), 5000)
}

func TestOnlyActionsAndWarningsUnsettle(t *testing.T) {
	for namespace, want := range map[string]bool{"n0000": false, "n0002": false, "n0003": true, "n0004": true, "src": false} {
		fixture.Equal(t, "whether settled in "+namespace, wideStatus(namespace, true).Settled(), want)
	}
}

func TestJSON(t *testing.T) {
	text, err := json.Marshal(wideStatus("n0001", false))
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "JSON", string(text), `{"items":[{"queue":"replication","outcome":"delete",`+
		`"object":{"kind":"Secret","namespace":"src","name":"s"},"target":{"kind":"Secret","namespace":"n0001","name":"s"},"delaySeconds":3,"reason":"NotSelected","message":"old"}],`+
		`"totals":{"adopt":0,"blocked":0,"create":0,"delete":1,"held":0,"in-sync":0,"note":0,"replace":0,"restart":0,"rolling":0,"unknown":0,"update":0,"widen":0}}`)
}
