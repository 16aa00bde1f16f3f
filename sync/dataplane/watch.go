package dataplane

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/informers/ingresses"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

func (f *feeder) Triggers() []plan.Trigger {
	return []plan.Trigger{
		plan.AtStart(plan.Work{listing: sharedLane}),
		plan.OnChange(f.referrers, f.referrerChanged),
		plan.OnChange(f.secrets.Cache, func(change factory.Change[*informers.Object], work plan.Work) {
			if change.Initial {
				return
			}
			for _, secret := range change.Versions() {
				f.secretChanged(secret, work)
			}
		}),
		plan.OnChange(f.listed, f.listedChanged),
	}
}

// listedChanged has everything counted and planned again when keyferry gains or loses the right to read a namespace.
func (f *feeder) listedChanged(change factory.Change[*informers.Namespace], work plan.Work) {
	if !change.Initial {
		f.brake.ChangedAll()
		work[listing] = sharedLane
	}
}

// sharedLane is for the work that no tenant has caused.
var sharedLane plan.Lane

// listing queues every Secret that is needed, so the handlers leave out what was cached at the start.
var listing = plan.Key{Job: listGateway}

// Both handlers also queue the other Secrets that ask for the same hosts or ids, because those may now get them.
func (f *feeder) referrerChanged(change factory.Change[*ingresses.Referrer], work plan.Work) {
	for _, r := range change.Versions() {
		lane := plan.LaneOf(r.Ref())
		if len(r.NotFollowed) > 0 || r.HasTooManyHosts {
			work[plan.Key{Ref: r.Ref(), Job: checkReferrer}] = lane
		}
		if change.Initial {
			continue
		}
		if r.HasTooManyHosts {
			f.shared.forgetAll()
			work[listing] = lane
		}
		for secret := range r.Hosts {
			f.brake.Changed(secret)
			work.Add(secret, lane)
		}
		f.addSecretsAskingFor(work, hostsNamedBy(r), nil, lane)
	}
}

func (f *feeder) secretChanged(secret *informers.Object, work plan.Work) {
	entities := f.mirror.madeFrom(secret.Ref())
	if len(entities) == 0 && !f.isNeeded(secret) {
		return
	}
	hosts, ids := f.hostsOf(secret), caIDsOf(secret)
	// While a Secret is invalid, its entities can have other hosts and ids than it asks for.
	for _, e := range entities {
		hosts = append(hosts, e.hosts...)
		ids = append(ids, e.ref)
	}
	lane := plan.LaneOf(secret.Ref())
	f.brake.Changed(secret.Ref())
	work.Add(secret.Ref(), lane)
	f.addSecretsAskingFor(work, hosts, ids, lane)
}

func (f *feeder) addSecretsAskingFor(work plan.Work, hosts []host, ids []object.Ref, lane plan.Lane) {
	for _, h := range hosts {
		f.shared.forget(h.ref())
		// An unwanted certificate does not wait for its delay once another Secret needs the host.
		if current := f.mirror.withHost(h); current != nil && current.tagged {
			work.Add(current.secret, lane)
		}
		for _, secret := range f.secretsAskingFor(h) {
			work.Add(secret, lane)
		}
	}
	for _, id := range ids {
		f.shared.forget(id)
		plan.AddAll(work, f.secretsByCAID.Get(id), lane)
	}
}
