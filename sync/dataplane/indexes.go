package dataplane

import (
	"maps"
	"slices"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/ingresses"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
)

type indexes struct {
	referrersBySecret    factory.Index[object.Ref, *ingresses.Referrer]
	referrersByHost      factory.Index[host, *ingresses.Referrer]
	oversizedByNamespace factory.Index[object.Ref, *ingresses.Referrer]
	// secretsWithRules has the Secrets that ask to be in the gateway by a label or annotation, valid or not.
	secretsWithRules factory.Subset[*informers.Object]
	secretsByHost    factory.Index[host, *informers.Object]
	secretsByCAID    factory.Index[object.Ref, *informers.Object]
}

func newIndexes(secrets informers.Cache[*informers.Object], referrers informers.Cache[*ingresses.Referrer], cfg *config.Config) indexes {
	return indexes{
		referrersBySecret: factory.NewIndex(referrers, "referrersBySecret", secretsNamedBy),
		referrersByHost: factory.NewIndex(referrers, "referrersByHost", func(r *ingresses.Referrer) []host {
			if !cfg.MayFeedKong(r.Namespace) {
				return nil
			}
			return hostsNamedBy(r)
		}),
		oversizedByNamespace: factory.NewIndex(referrers, "oversizedByNamespace", func(r *ingresses.Referrer) []object.Ref {
			if !r.HasTooManyHosts {
				return nil
			}
			return []object.Ref{object.NamespaceRef(r.Namespace)}
		}),
		secretsWithRules: factory.NewSubset(secrets, "secretsWithGatewayRules", hasRules),
		secretsByHost: factory.NewIndex(secrets, "secretsByHost", func(secret *informers.Object) []host {
			if !cfg.MayConfigureKong(secret.Namespace) {
				return nil
			}
			return toHosts(secret.Rules.KongSNIs)
		}),
		secretsByCAID: factory.NewIndex(secrets, "secretsByCAID", func(secret *informers.Object) []object.Ref {
			if !cfg.MayConfigureKong(secret.Namespace) {
				return nil
			}
			return caIDsOf(secret)
		}),
	}
}

func secretsNamedBy(r *ingresses.Referrer) []object.Ref {
	return slices.Collect(maps.Keys(r.Hosts))
}

func hostsNamedBy(r *ingresses.Referrer) []host {
	return toHosts(slices.Concat(slices.Collect(maps.Values(r.Hosts))...))
}

func hasRules(secret *informers.Object) bool {
	return len(secret.Rules.KongSNIs) > 0 || secret.Rules.KongCA || secret.Rules.HasOwnError(annotations.Serving)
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
