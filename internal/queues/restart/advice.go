package restart

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/keyferry/keyferry/internal/engine/plan"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/scope"
	kfsync "github.com/keyferry/keyferry/sync"
)

// adviser is for status alone. The daemon has no rights on what it lists, and so can say nothing about it.
type adviser struct {
	client    kubernetes.Interface
	scope     *scope.Scope
	dialects  dialect.Set
	queueIsOn bool
}

// NewAdvice returns a function with a note for each object that asks for restarts in vain. It passes over what the caller may not list.
func NewAdvice(env kfsync.Env, queueIsOn bool) plan.Function {
	a := &adviser{client: env.Client, scope: env.Caches.Factory().Scope, dialects: env.Caches.Dialects(), queueIsOn: queueIsOn}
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
	namespaces := []string{metav1.NamespaceAll}
	if a.scope != nil {
		namespaces = a.scope.Names()
	}
	var p plan.Plan
	for _, namespace := range namespaces {
		batch, apps := a.client.BatchV1(), a.client.AppsV1()
		lists := []pager.ListPageFunc{pagesOf(batch.CronJobs(namespace).List), pagesOf(batch.Jobs(namespace).List)}
		if !a.queueIsOn {
			lists = append(lists, pagesOf(apps.Deployments(namespace).List), pagesOf(apps.StatefulSets(namespace).List), pagesOf(apps.DaemonSets(namespace).List))
		}
		for _, list := range lists {
			err := pager.New(list).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
				p.Findings = append(p.Findings, a.notesOn(item)...)
				return nil
			})
			if err != nil && !apierrors.IsForbidden(err) {
				return plan.Plan{}, err
			}
		}
	}
	return p, nil
}

func pagesOf[List runtime.Object](list func(context.Context, metav1.ListOptions) (List, error)) pager.ListPageFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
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
