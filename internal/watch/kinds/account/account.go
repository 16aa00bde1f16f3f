// Package account watches ServiceAccounts, and keeps the pull secrets of those that keyferry may attach some to.
package account

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

// Account is a ServiceAccount.
type Account struct {
	slim.Identity
	// Rules is nil for an account that keyferry has nothing to do with. The fields below are empty then.
	Rules *dialect.AccountRules
	// IsNamed says that the operator's flag matches the account.
	IsNamed     bool
	PullSecrets []string
	// HasTooManyPullSecrets says that it is past dialect.MaxPullSecrets. PullSecrets is empty then.
	HasTooManyPullSecrets bool
	// Applied is nil unless another tool applies imagePullSecrets.
	Applied *slim.Applied
}

var noRules = &dialect.AccountRules{}

// Watch returns the cache of ServiceAccounts. named is --attach-to.
func Watch(factory *slim.Factory, named match.List) slim.Informers[*Account] {
	resource := slim.NewResource("serviceaccounts", &corev1.ServiceAccount{}, factory.Client.CoreV1().ServiceAccounts, slim.PageSize)
	return slim.Informers[*Account]{object.ServiceAccount: slim.Inform(factory, resource, func(raw *corev1.ServiceAccount) *Account {
		a := &Account{
			Identity: slim.Identify(corev1.SchemeGroupVersion, object.ServiceAccount, raw),
			Rules:    dialect.ParseAccount(&raw.ObjectMeta),
			IsNamed:  named.Matches(raw.Name),
		}
		if a.Rules == nil && !a.IsNamed {
			return a
		}
		a.Rules = cmp.Or(a.Rules, noRules)
		a.PullSecrets, a.HasTooManyPullSecrets = namesOf(raw.ImagePullSecrets)
		if applied := slim.AppliedUnder(raw); applied.Has("imagePullSecrets") {
			a.Applied = applied
		}
		return a
	})}
}

func namesOf(entries []corev1.LocalObjectReference) (names []string, isPastLimit bool) {
	for _, entry := range entries {
		// The API server does not check these names.
		if len(names) == dialect.MaxPullSecrets || len(entry.Name) > validation.DNS1123SubdomainMaxLength {
			return nil, true
		}
		names = append(names, entry.Name)
	}
	return names, false
}
