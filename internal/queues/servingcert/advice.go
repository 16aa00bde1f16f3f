package servingcert

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
	kfsync "github.com/keyferry/keyferry/sync"
)

// adviser is for status alone. With the queue off the daemon has no rights on Services, and so can say nothing about them.
type adviser struct {
	factory  *slim.Factory
	dialects dialect.Set
}

// NewAdvice returns a function with a note for each Service that asks for a certificate while the queue is off.
func NewAdvice(env kfsync.Env) plan.Function {
	return plan.NewFunction(Queue, func() plan.Term { return adviser{env.Caches.Factory(), env.Caches.Dialects()} })
}

func (adviser) Inputs() []plan.Input {
	return []plan.Input{plan.AtStart(plan.Work{{Job: checkService}: {}})}
}

func (a adviser) Plan(ctx context.Context, _ plan.Key) (p plan.Plan, err error) {
	err = slim.ListOnce(ctx, a.factory, a.factory.Client.CoreV1().Services, func(item runtime.Object) {
		s := item.(*corev1.Service)
		if rules := a.dialects.ParseService(&s.ObjectMeta); rules != nil && rules.Secret != "" {
			subject := plan.Subject{Ref: object.Ref{Kind: object.Service, Namespace: s.Namespace, Name: s.Name}}
			p.Findings = append(p.Findings, subject.Note(plan.NoEffect,
				"it asks for a certificate, but the queue servingcert is off; apply its rights, and set --controllers=*,servingcert"))
		}
	})
	return p, err
}
