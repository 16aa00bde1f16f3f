package dataplane

import (
	"maps"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/watch/kinds/referrer"
	"github.com/keyferry/keyferry/internal/watch/slim"
)

type indexes struct {
	referrersBySecret    slim.Index[object.Ref, *referrer.Referrer]
	referrersByHost      slim.Index[host, *referrer.Referrer]
	oversizedByNamespace slim.Index[object.Ref, *referrer.Referrer]
	// secretsWithRules has the Secrets that ask to be in the gateway by a label or annotation, valid or not.
	secretsWithRules slim.Subset[*informers.Object]
	secretsByHost    slim.Index[host, *informers.Object]
	secretsByCAID    slim.Index[object.Ref, *informers.Object]
}

func newIndexes(secrets informers.Cache[*informers.Object], referrers informers.Cache[*referrer.Referrer], mayFeed match.List) indexes {
	return indexes{
		referrersBySecret: slim.NewIndex(referrers, "referrersBySecret", secretsNamedBy),
		referrersByHost: slim.NewIndex(referrers, "referrersByHost", func(r *referrer.Referrer) []host {
			if !mayFeed.Matches(r.Namespace) {
				return nil
			}
			return hostsNamedBy(r)
		}),
		oversizedByNamespace: slim.NewIndex(referrers, "oversizedByNamespace", func(r *referrer.Referrer) []object.Ref {
			if !r.HasTooManyHosts {
				return nil
			}
			return []object.Ref{object.NamespaceRef(r.Namespace)}
		}),
		secretsWithRules: slim.NewSubset(secrets, "secretsWithGatewayRules", hasRules),
		secretsByHost: slim.NewIndex(secrets, "secretsByHost", func(secret *informers.Object) []host {
			if !mayFeed.Matches(secret.Namespace) {
				return nil
			}
			return toHosts(secret.Rules.KongSNIs)
		}),
		secretsByCAID: slim.NewIndex(secrets, "secretsByCAID", caIDsOf),
	}
}

func secretsNamedBy(r *referrer.Referrer) []object.Ref {
	return slices.Collect(maps.Keys(r.Hosts))
}

func hostsNamedBy(r *referrer.Referrer) []host {
	return toHosts(slices.Concat(slices.Collect(maps.Values(r.Hosts))...))
}

func hasRules(secret *informers.Object) bool {
	return len(secret.Rules.KongSNIs) > 0 || secret.Rules.KongCA || secret.Rules.HasOwnError(dialect.Serving)
}

// hasOversizedReferrer reports whether any Secret of the namespace may be named by an object whose references are not known.
func (i indexes) hasOversizedReferrer(namespace string) bool {
	return len(i.oversizedByNamespace.Get(object.NamespaceRef(namespace))) > 0
}

// secretsAskingFor returns the Secrets, existing or not, that are to be served for the host.
func (i indexes) secretsAskingFor(h host) []object.Ref {
	secrets := refsOf(i.secretsByHost.Get(h))
	for _, r := range i.referrersByHost.Get(h) {
		for secret, hosts := range r.Hosts {
			if slices.Contains(hosts, string(h)) {
				secrets = append(secrets, secret)
			}
		}
	}
	return secrets
}

// hostsOf returns the hosts that the Secret is to be served for, sorted.
func (i indexes) hostsOf(secret *informers.Object) []host {
	names := slices.Clone(secret.Rules.KongSNIs)
	for _, r := range i.referrersBySecret.Get(secret.Ref()) {
		names = append(names, r.Hosts[secret.Ref()]...)
	}
	slices.Sort(names)
	return toHosts(slices.Compact(names))
}

func refsOf(secrets []*informers.Object) []object.Ref {
	refs := make([]object.Ref, len(secrets))
	for i, secret := range secrets {
		refs[i] = secret.Ref()
	}
	return refs
}
