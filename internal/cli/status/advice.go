package status

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/restart"
	"github.com/keyferry/keyferry/sync/servingcert"
)

const (
	jobsAreNotRestarted = "keyferry never restarts a Job or a CronJob, whose next run reads the data anyway; remove the annotation that asks for it"
	restartIsOff        = "it asks for restarts, but the queue restart is off; apply its rights, and set --controllers=*,restart"
	servingCertIsOff    = "it asks for a certificate, but the queue servingcert is off; apply its rights, and set --controllers=*,servingcert"
)

// Advise adds a note for each object that asks in vain for restarts or a certificate. The daemon has no
// rights on these objects, and so can say nothing about them. What the caller may not list is passed over.
func Advise(ctx context.Context, caches *informers.Caches, cfg *config.Config, builder *Builder) error {
	f := caches.Factory()
	visit := func(item runtime.Object) {
		if queue, note := adviceOn(item, cfg.Dialects); queue != "" {
			builder.Planned(plan.QueueKey{Queue: queue, Key: plan.Key{Ref: note.Subject.Ref}.Compact()}, plan.Only(note))
		}
	}
	var errs []error
	batch, apps, restarts := f.Client.BatchV1(), f.Client.AppsV1(), kfsync.Runs(cfg, restart.Queue)
	if restarts || cfg.Dialects.HasReloader() {
		errs = append(errs, factory.ListOnce(ctx, f, batch.CronJobs, visit), factory.ListOnce(ctx, f, batch.Jobs, visit))
	}
	if !restarts && cfg.Dialects.HasReloader() {
		errs = append(errs, factory.ListOnce(ctx, f, apps.Deployments, visit), factory.ListOnce(ctx, f, apps.StatefulSets, visit), factory.ListOnce(ctx, f, apps.DaemonSets, visit))
	}
	if !kfsync.Runs(cfg, servingcert.Queue) {
		errs = append(errs, factory.ListOnce(ctx, f, f.Client.CoreV1().Services, visit))
	}
	return cmp.Or(errs...)
}

// adviceOn returns the note for an object that no queue serves, and the queue that it asks for. That is empty if it asks for nothing.
func adviceOn(item runtime.Object, dialects annotations.Dialects) (queue string, note plan.Finding) {
	noteOn := func(kind object.Kind, meta *metav1.ObjectMeta, message string) plan.Finding {
		return plan.Subject{Ref: object.Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}}.Note(plan.NoEffect, "%s", message)
	}
	ifRestarted := func(kind object.Kind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, message string) (string, plan.Finding) {
		if rules := dialects.ParseWorkload(kind, meta, &template.ObjectMeta); rules == nil || !rules.IsOn() {
			return "", plan.Finding{}
		}
		return restart.Queue, noteOn(kind, meta, message)
	}
	switch o := item.(type) {
	case *batchv1.CronJob:
		return ifRestarted("CronJob", &o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template, jobsAreNotRestarted)
	case *batchv1.Job:
		// The Jobs of a CronJob would repeat its note.
		if metav1.GetControllerOfNoCopy(o) == nil {
			return ifRestarted("Job", &o.ObjectMeta, &o.Spec.Template, jobsAreNotRestarted)
		}
	case *appsv1.Deployment:
		return ifRestarted(object.Deployment, &o.ObjectMeta, &o.Spec.Template, restartIsOff)
	case *appsv1.StatefulSet:
		return ifRestarted(object.StatefulSet, &o.ObjectMeta, &o.Spec.Template, restartIsOff)
	case *appsv1.DaemonSet:
		return ifRestarted(object.DaemonSet, &o.ObjectMeta, &o.Spec.Template, restartIsOff)
	case *corev1.Service:
		if rules := dialects.ParseService(&o.ObjectMeta); rules != nil && rules.Secret != "" {
			return servingcert.Queue, noteOn(object.Service, &o.ObjectMeta, servingCertIsOff)
		}
	}
	return "", plan.Finding{}
}
