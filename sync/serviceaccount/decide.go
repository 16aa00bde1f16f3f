package serviceaccount

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/informers/serviceaccounts"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/plan"
)

// situation is all that bears on one ServiceAccount.
type situation struct {
	account *serviceaccounts.Account
	// offered has the registry Secrets of the namespace that are a source or its copy.
	// usable has those, and the other registry Secrets that keyferry once attached.
	offered, usable sets.Set[string]
}

type decision struct {
	// change is nil if the account stays as it is.
	change *change
	// served has the offered Secrets that the account is to have, and missing the entries whose Secrets are gone.
	served, missing []string
	findings        []plan.Finding
}

// change is an account's new list and mark.
type change struct {
	entries, attached []string
	// secret is one of those that it is made for.
	secret string
	why    plan.Why
	waits  bool
}

func (s situation) isWanting() bool {
	return *cmp.Or(s.account.Rules.WantsPullSecrets, &s.account.IsNamed)
}

// decide is pure. It never moves or removes an entry that keyferry has not added.
func decide(s situation) decision {
	subject, attached := plan.About(s.account), s.account.Rules.Attached
	if err := s.account.Rules.Err(annotations.Attaching); err != nil {
		return decision{findings: []plan.Finding{subject.Invalid(err)}}
	}
	if s.account.HasTooManyPullSecrets {
		return decision{findings: []plan.Finding{subject.PastLimit(errTooMany)}}
	}
	if !s.isWanting() {
		return decision{change: s.without(attached, plan.Because(plan.NoLongerAttached, "the account has opted out, or --attach-to no longer matches it"))}
	}

	d := decision{served: sets.List(s.offered), missing: sets.List(sets.New(attached...).Difference(s.usable))}
	for _, name := range sets.List(s.usable.Difference(s.offered)) {
		// A mistake in the flag must not take the pull secrets from the whole cluster.
		d.findings = append(d.findings, subject.Note(plan.Kept,
			"the entry %s is not from --attach-pull-secrets any more, and stays for as long as that Secret does", name))
	}
	switch lacking := sets.List(s.offered.Difference(sets.New(s.account.PullSecrets...))); {
	case len(s.account.PullSecrets)+len(lacking) > annotations.MaxPullSecrets:
		d.findings = append(d.findings, subject.PastLimit(errTooMany))
	case len(lacking) > 0:
		d.change = &change{
			entries: slices.Concat(s.account.PullSecrets, lacking), attached: sets.List(sets.New(attached...).Insert(lacking...)),
			secret: lacking[0], why: plan.Because(plan.NotAttached, "the account's imagePullSecrets lack the Secret"),
		}
	case len(d.missing) > 0:
		d.change = s.without(d.missing, plan.Because(plan.NoLongerAttached, "the Secret is gone, or is no registry Secret any more"))
		d.change.waits = true
	}
	return d
}

var errTooMany = fmt.Errorf("its imagePullSecrets would have more than %d entries, which is the limit, or one that is too long for a name", annotations.MaxPullSecrets)

// without returns the change that removes these of keyferry's entries, or nil for none.
func (s situation) without(names []string, why plan.Why) *change {
	if len(names) == 0 {
		return nil
	}
	isRemoved := sets.New(names...).Has
	return &change{
		entries:  slices.DeleteFunc(slices.Clone(s.account.PullSecrets), isRemoved),
		attached: slices.DeleteFunc(slices.Clone(s.account.Rules.Attached), isRemoved),
		secret:   names[0],
		why:      why,
	}
}
