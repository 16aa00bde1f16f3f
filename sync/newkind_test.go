package sync_test

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
	"github.com/keyferry/keyferry/internal/testing/harness"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
	kfsync "github.com/keyferry/keyferry/sync"
)

// This file is a whole sync function for a kind of its own. It gives a class to each Gateway that has none.

const gatewayKind object.Kind = "Gateway"

type gateway struct {
	factory.Identity
	class string
}

func slimGateway(raw *unstructured.Unstructured) *gateway {
	class, _, _ := unstructured.NestedString(raw.Object, "spec", "gatewayClassName")
	return &gateway{Identity: factory.Identify(Gateways.GroupVersion(), gatewayKind, raw), class: class}
}

type classPatch struct {
	writer.PatchMetadata
	Spec struct {
		Class string `json:"gatewayClassName"`
	} `json:"spec"`
}

type classifier struct {
	gateways informers.Cache[*gateway]
	writer   writer.Writer
}

func addClassifier(w *kfsync.Wiring) {
	f := w.Caches.Factory()
	c := &classifier{
		gateways: informers.Cache[*gateway]{gatewayKind: factory.Inform(f, f.OptionalResource(Gateways), slimGateway)},
		writer:   w.Writer("class", metrics.Patch),
	}
	w.Functions = append(w.Functions, plan.Function{Queue: "class", NewController: func() plan.Controller { return c }})
}

func (c *classifier) Triggers() []plan.Trigger {
	return []plan.Trigger{plan.On(c.gateways, func(g *gateway, work plan.Work) { work.Add(g.Ref(), plan.LaneOf(g.Ref())) })}
}

func (c *classifier) Plan(_ context.Context, key plan.Key) (plan.Plan, error) {
	g := c.gateways.Get(key.Ref)
	switch {
	case g == nil || g.class == "default":
		return plan.Plan{}, nil
	case g.class != "":
		return plan.Only(plan.About(g).Warning(plan.GatewayConflict, "it has the class %s", g.class)), nil
	}
	var patch classPatch
	patch.Spec.Class = "default"
	return plan.Plan{EventSubject: plan.About(g), TargetVersion: &g.ResourceVersion, Steps: []plan.Step{{
		Action: plan.Update, Source: g.Ref(), Target: g.Ref(), Why: plan.Because(plan.OutOfDate, "it has no class"),
		Write: func(ctx context.Context) error { return c.writer.Patch(ctx, Gateways, &g.Identity, &patch) },
	}}}, nil
}

func TestFunctionBringsAKindOfItsOwn(t *testing.T) {
	harness.Run(t, "", func(h *harness.Harness) {
		h.Prepare = addClassifier
		h.Gateway("a/plain", `{}`)
		other := h.Gateway("a/other", `{"gatewayClassName":"istio"}`)
		Contains(t, h.Status(), "class:\n  update   Gateway a/plain -> Gateway a/plain\n           OutOfDate: it has no class")

		h.Start()
		h.ExpectWarning(other, "GatewayConflict", "istio")
		Equal(t, "API version of the Event's object", h.AllEvents()[0].InvolvedObject.APIVersion, "gateway.networking.k8s.io/v1")
		patched, err := h.Dynamic.Resource(Gateways).Namespace("a").Get(t.Context(), "plain", metav1.GetOptions{})
		h.Must(err)
		Equal(t, "class", slimGateway(patched).class, "default")
		Contains(t, h.Metrics(), `keyferry_writes_total{queue="class",verb="patch"} 1`)
	})
}
