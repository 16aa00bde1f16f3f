package access

import (
	"cmp"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/sources"
	kfsync "github.com/keyferry/keyferry/sync"
	"github.com/keyferry/keyferry/sync/cabundle"
	"github.com/keyferry/keyferry/sync/injection"
	"github.com/keyferry/keyferry/sync/propagation"
	"github.com/keyferry/keyferry/sync/replication"
)

// This file says what allows data to leave an object.

// noLongerAllowed is for a target that keeps what it once got.
const noLongerAllowed = "nothing any more; it keeps an earlier value"

// offersOf returns the audiences of an object, without their keys.
func (v *view) offersOf(o *informers.Object) []offer {
	var offers []offer
	if !o.IsControlled() && len(o.Rules.Pushes()) > 0 && kfsync.Runs(v.config, replication.Queue) && !v.config.SourceNamespaces.Excludes(o.Namespace) {
		for _, push := range o.Rules.Pushes() {
			by := describePush(push) + " and --source-namespaces"
			if v.config.IsGuest(o.Namespace) {
				// The target's own consent is all that is missing, so it could get the data by itself.
				by = describePush(push) + ", if the target's accept-from names " + o.Namespace
			}
			if !push.HasOnlyDot() {
				offers = append(offers, offer{terms: terms{by: by}, audience: push.Audience})
			}
		}
	}
	for _, permit := range v.permitsOf(o) {
		offers = append(offers, offer{terms: terms{by: describePermit(permit)}, audience: permit.Audience, isForCertificates: permit.IsForCertificates})
	}
	if o.Ref() == v.config.ServiceCA && !o.Rules.IsCopy() && v.injects() {
		offers = append(offers, offer{terms: terms{by: "--ca-secret"}, audience: annotations.Everyone(), isForCertificates: true})
	}
	return offers
}

// permitsOf returns those that a queue which runs would act on.
func (v *view) permitsOf(o *informers.Object) []annotations.Permit {
	if o.Rules.IsCopy() {
		return nil
	}
	var permits []annotations.Permit
	for _, permit := range sources.PermitsOf(o, v.namespace(o.Namespace)) {
		// Without pulls, a consent to pull still allows an injection.
		permit.IsForCertificates = permit.IsForCertificates || !kfsync.Runs(v.config, propagation.Queue)
		if !permit.IsForCertificates || v.injects() {
			permits = append(permits, permit)
		}
	}
	return permits
}

func (v *view) injects() bool {
	return kfsync.Runs(v.config, injection.Queue) || kfsync.Runs(v.config, cabundle.Queue)
}

func describePush(push annotations.Push) string {
	return cmp.Or(push.Annotation(), string(push.Dialect)+"'s annotations")
}

func describePermit(permit annotations.Permit) string {
	if permit.IsGrant {
		return permit.Annotation() + " on its Namespace"
	}
	return cmp.Or(permit.Annotation(), string(permit.Dialect)+"'s annotations")
}

func describeEdge(edge sources.Edge) string {
	switch {
	case edge.From == nil:
		return noLongerAllowed
	case edge.Consent == annotations.OfOperator:
		return "--ca-secret"
	}
	return describePermit(edge.Permit)
}

// describeCopy takes the copy's source, or nil.
func (v *view) describeCopy(replica, source *informers.Loaded) string {
	namespace := v.namespace(replica.Namespace)
	if source == nil || namespace == nil {
		return noLongerAllowed
	}
	for _, push := range source.Rules.Pushes() {
		switch {
		case push.Name != replica.Name || !push.Selects(namespace.Name, namespace.Labels):
		case push.HasDot && source.Namespace == namespace.Name:
			return describePush(push)
		case v.config.RefusalOfPush(source.Namespace, namespace.Name, namespace.Admission) != nil:
		case v.config.IsGuest(source.Namespace):
			return describePush(push) + " and the target's accept-from"
		default:
			return describePush(push) + " and --source-namespaces"
		}
	}
	return noLongerAllowed
}
