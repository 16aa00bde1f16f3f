// Package serviceaccounts watches ServiceAccounts, and keeps the pull secrets of those that keyferry may attach some to.
package serviceaccounts

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Account is a ServiceAccount.
type Account struct {
	factory.Identity
	// Rules is nil for an account that keyferry has nothing to do with. The fields below are empty then.
	Rules *annotations.AccountRules
	// IsNamed says that the operator's flag matches the account.
	IsNamed     bool
	PullSecrets []string
	// HasTooManyPullSecrets says that it is past annotations.MaxPullSecrets. PullSecrets is empty then.
	HasTooManyPullSecrets bool
	// Applied is nil unless another tool applies imagePullSecrets.
	Applied *factory.AppliedFields
}

var noRules = &annotations.AccountRules{}

// Watch returns the cache of ServiceAccounts. named is --attach-to.
func Watch(f *factory.Factory, named match.List) factory.Informers[*Account] {
	resource := factory.NewResource("serviceaccounts", &corev1.ServiceAccount{}, f.Client.CoreV1().ServiceAccounts, factory.PageSize)
	return factory.Informers[*Account]{object.ServiceAccount: factory.Inform(f, resource, func(raw *corev1.ServiceAccount) *Account {
		a := &Account{
			Identity: factory.Identify(corev1.SchemeGroupVersion, object.ServiceAccount, raw),
			Rules:    annotations.ParseAccount(&raw.ObjectMeta),
			IsNamed:  named.Matches(raw.Name),
		}
		if a.Rules == nil && !a.IsNamed {
			return a
		}
		a.Rules = cmp.Or(a.Rules, noRules)
		a.PullSecrets, a.HasTooManyPullSecrets = namesOf(raw.ImagePullSecrets)
		if applied := factory.AppliersOf(raw).Under(); applied.Has("imagePullSecrets") {
			a.Applied = applied
		}
		return a
	})}
}

func namesOf(entries []corev1.LocalObjectReference) (names []string, isPastLimit bool) {
	for _, entry := range entries {
		// The API server does not check these names.
		if len(names) == annotations.MaxPullSecrets || len(entry.Name) > validation.DNS1123SubdomainMaxLength {
			return nil, true
		}
		names = append(names, entry.Name)
	}
	return names, false
}
