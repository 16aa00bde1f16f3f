package status

import (
	"cmp"
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/workloads"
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
// rights on these objects, and so can say nothing about them. It reports whether the caller may list them all.
func Advise(ctx context.Context, caches *informers.Caches, cfg *config.Config, builder *Builder) (isComplete bool, _ error) {
	f := caches.Factory()
	advise := func(queue string, note plan.Finding) {
		if queue != "" {
			builder.Planned(plan.QueueKey{Queue: queue, Key: plan.Key{Ref: note.Subject.Ref}.Compact()}, plan.Only(note))
		}
	}
	visit := func(item runtime.Object) { advise(adviceOn(item, cfg.Dialects)) }
	var errs []error
	isComplete = true
	listed := func(sawAll bool, err error) { isComplete, errs = isComplete && sawAll, append(errs, err) }
	batch, restarts := f.Client.BatchV1(), kfsync.Runs(cfg, restart.Queue)
	if restarts || cfg.Dialects.HasReloader() {
		listed(factory.ListOnce(ctx, f, batch.CronJobs, "", visit))
		listed(factory.ListOnce(ctx, f, batch.Jobs, "", visit))
	}
	if !restarts && cfg.Dialects.HasReloader() {
		for _, kind := range workloads.Kinds {
			listed(factory.ListOnce(ctx, f, func(namespace string) workloads.Client { return kind.Client(f, namespace) }, "", func(item runtime.Object) {
				d := kind.Describe(item)
				advise(ifRestarted(cfg.Dialects, kind.Kind, d.Meta, d.Template, restartIsOff))
			}))
		}
	}
	if !kfsync.Runs(cfg, servingcert.Queue) {
		listed(factory.ListOnce(ctx, f, f.Client.CoreV1().Services, "", visit))
	}
	return isComplete, cmp.Or(errs...)
}

// adviceOn returns the note for an object that no queue serves, and the queue that it asks for. That is empty if it asks for nothing.
func adviceOn(item runtime.Object, dialects annotations.Dialects) (queue string, note plan.Finding) {
	switch o := item.(type) {
	case *batchv1.CronJob:
		return ifRestarted(dialects, "CronJob", &o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template, jobsAreNotRestarted)
	case *batchv1.Job:
		// The Jobs of a CronJob would repeat its note.
		if metav1.GetControllerOfNoCopy(o) == nil {
			return ifRestarted(dialects, "Job", &o.ObjectMeta, &o.Spec.Template, jobsAreNotRestarted)
		}
	case *corev1.Service:
		if rules := dialects.ParseService(&o.ObjectMeta); rules != nil && rules.Secret != "" {
			return servingcert.Queue, noteOn(object.Service, &o.ObjectMeta, servingCertIsOff)
		}
	}
	return "", plan.Finding{}
}

// ifRestarted is adviceOn for an object that would get the message if it asked for restarts.
func ifRestarted(dialects annotations.Dialects, kind object.Kind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, message string) (queue string, note plan.Finding) {
	if rules := dialects.ParseWorkload(kind, meta, &template.ObjectMeta); rules == nil || !rules.IsOn() {
		return "", plan.Finding{}
	}
	return restart.Queue, noteOn(kind, meta, message)
}

func noteOn(kind object.Kind, meta *metav1.ObjectMeta, message string) plan.Finding {
	return plan.Subject{Ref: object.Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}}.Note(plan.NoEffect, "%s", message)
}
