package restart

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
	kfsync "github.com/keyferry/keyferry/sync"
)

// adviser is for status alone. The daemon has no rights on what it lists, and so can say nothing about it.
type adviser struct {
	factory   *slim.Factory
	dialects  dialect.Set
	queueIsOn bool
}

// NewAdvice returns a function with a note for each object that asks for restarts in vain. It passes over what the caller may not list.
func NewAdvice(env kfsync.Env, queueIsOn bool) plan.Function {
	a := &adviser{factory: env.Caches.Factory(), dialects: env.Caches.Dialects(), queueIsOn: queueIsOn}
	return plan.NewFunction(Queue, func() plan.Term { return a })
}

const advise plan.Job = "advise"

func (a *adviser) Inputs() []plan.Input {
	if !a.queueIsOn && !a.dialects.HasReloader() {
		return nil
	}
	return []plan.Input{plan.AtStart(plan.Work{{Job: advise}: {}})}
}

func (a *adviser) Plan(ctx context.Context, _ plan.Key) (plan.Plan, error) {
	var p plan.Plan
	visit := func(item runtime.Object) { p.Findings = append(p.Findings, a.notesOn(item)...) }
	batch, apps := a.factory.Client.BatchV1(), a.factory.Client.AppsV1()
	err := cmp.Or(slim.ListOnce(ctx, a.factory, batch.CronJobs, visit), slim.ListOnce(ctx, a.factory, batch.Jobs, visit))
	if err == nil && !a.queueIsOn {
		err = cmp.Or(slim.ListOnce(ctx, a.factory, apps.Deployments, visit), slim.ListOnce(ctx, a.factory, apps.StatefulSets, visit), slim.ListOnce(ctx, a.factory, apps.DaemonSets, visit))
	}
	return p, err
}

func (a *adviser) notesOn(item runtime.Object) []plan.Finding {
	const (
		isJob = "keyferry never restarts a Job or a CronJob, whose next run reads the data anyway; remove the annotation that asks for it"
		isOff = "it asks for restarts, but the queue restart is off; apply its rights, and set --controllers=*,restart"
	)
	switch o := item.(type) {
	case *batchv1.CronJob:
		return a.noteIfAsking("CronJob", &o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template, isJob)
	case *batchv1.Job:
		// The CronJob has the note.
		if metav1.GetControllerOfNoCopy(o) == nil {
			return a.noteIfAsking("Job", &o.ObjectMeta, &o.Spec.Template, isJob)
		}
	case *appsv1.Deployment:
		return a.noteIfAsking(object.Deployment, &o.ObjectMeta, &o.Spec.Template, isOff)
	case *appsv1.StatefulSet:
		return a.noteIfAsking(object.StatefulSet, &o.ObjectMeta, &o.Spec.Template, isOff)
	case *appsv1.DaemonSet:
		return a.noteIfAsking(object.DaemonSet, &o.ObjectMeta, &o.Spec.Template, isOff)
	}
	return nil
}

func (a *adviser) noteIfAsking(kind object.Kind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, message string) []plan.Finding {
	if rules := a.dialects.ParseWorkload(kind, meta, &template.ObjectMeta); rules == nil || !rules.IsOn() {
		return nil
	}
	subject := plan.Subject{Ref: object.Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}}
	return []plan.Finding{subject.Note(plan.NoEffect, "%s", message)}
}
