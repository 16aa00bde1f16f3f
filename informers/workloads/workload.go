// Package workloads watches the kinds that keyferry can restart, which kinds.go lists. One that has not opted in keeps only its identity.
package workloads

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// pageSize is between those of other kinds, because a pod template can be large.
const pageSize = 50

// templateHashSize is in bytes. It only tells the templates of one workload apart.
const templateHashSize = 5

// Workload is an object of one of the Kinds.
type Workload struct {
	factory.Identity
	Generation int64
	// Rules is nil for a workload that keyferry has nothing to do with.
	Rules *annotations.WorkloadRules
	// Pods is nil if Rules is.
	Pods *Pods
	// Loan is nil unless the workload borrows a pod template, or may lend its own.
	Loan *Loan
}

// Loan is one side of a Rollout's workloadRef.
type Loan struct {
	// From is the lender, if the workload borrows.
	From object.Ref
	// Uses is what a Deployment's template uses. It is kept only if the Deployment has no replicas, as a lender usually has, or asks for restarts itself.
	Uses Uses
}

// Pods is what keyferry needs of a workload's template and status.
type Pods struct {
	// Uses is nil unless the workload asks to be restarted, rightly or with a mistake, has a template of its own, and is within the limits.
	Uses Uses
	// Template is a short hash that changes when the pods are to be replaced: that of the pod template, or of a Rollout's restartAt.
	Template string
	// Revision is that of the Description.
	Revision string
	// RestartedAt is when keyferry or a user last asked for a restart, or zero.
	RestartedAt time.Time
	// TemplateChanged is no later than the last change of the pod template. It is zero if nothing tells, and for a Rollout, whose stable pods outlast that.
	TemplateChanged time.Time
	// StatusChanged is no earlier than the last change of the status, to the second.
	StatusChanged time.Time
	Progress
}

// Watch returns the cache of all the Kinds.
func Watch(f *factory.Factory, dialects annotations.Dialects) factory.Informers[*Workload] {
	all := factory.Informers[*Workload]{}
	for _, kind := range Kinds {
		all[kind.Kind] = kind.inform(f, func(raw runtime.Object) *Workload { return slimWorkload(dialects, kind.Resource, kind.Describe(raw)) })
	}
	return all
}

func slimWorkload(dialects annotations.Dialects, resource object.Resource, d Description) *Workload {
	w := &Workload{Identity: factory.Identify(resource.API().GroupVersion(), resource.Kind, d.Meta), Rules: dialects.ParseWorkload(resource.Kind, d.Meta, &d.Template.ObjectMeta)}
	w.Generation = d.Meta.Generation
	isAsking := w.Rules != nil && w.Rules.Asks()
	switch {
	case d.Lender.Name != "":
		w.Loan = &Loan{From: d.Lender}
	case resource.Kind == object.Deployment && (d.Wanted == 0 || isAsking):
		w.Loan = &Loan{Uses: usesOf(&d.Template.Spec)}
	}
	if w.Rules == nil {
		return w
	}

	w.Pods = &Pods{Template: d.templateHash(), Revision: d.Revision, RestartedAt: d.RestartedAt, Progress: d.Progress}
	w.Pods.StatusChanged = cmp.Or(factory.StatusChanged(d.Meta), time.Now())
	if d.Revision == "" {
		w.Pods.TemplateChanged = factory.LastChangeUnder(d.Meta, "spec", "template")
	}
	switch {
	case isAsking && w.Loan != nil:
		w.Pods.Uses = w.Loan.Uses
	case isAsking:
		w.Pods.Uses = usesOf(&d.Template.Spec)
	}
	return w
}

// Lender returns the workload whose pod template this one borrows, if any.
func (w *Workload) Lender() (lender object.Ref, borrows bool) {
	if w.Loan == nil {
		return lender, false
	}
	return w.Loan.From, w.Loan.From.Name != ""
}

func (d Description) templateHash() string {
	if d.Revision != "" {
		return shortHash([]byte(d.RestartedAt.UTC().String()))
	}
	encoded, err := d.Template.Marshal()
	utilruntime.Must(err) // It was decoded a moment ago.
	return shortHash(encoded)
}

func shortHash(text []byte) string {
	hash := sha256.Sum256(text)
	return hex.EncodeToString(hash[:templateHashSize])
}
