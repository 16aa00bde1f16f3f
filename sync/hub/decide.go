package hub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/sync/rotation"
)

// This file says what becomes of one mirror, and what the report is to say of it. It is pure, but for the tokens that it draws.
//
// Each write to a mirror has a random token, which goes into the report before the write. A mirror is changed or deleted only
// if the report still has its present token. A hub that was restored or rebuilt has forgotten it, and may well have an old password.

// deletionDelay is how long a copy must have been missing from the hub. Within it, the deletion of a whole namespace has reached the Lease too.
const deletionDelay = time.Minute

// situation is all that bears on one name.
type situation struct {
	// copy is nil if the hub has none for the cluster.
	copy *hubCopy
	// existing has the mirror's name. mirror is the same object with its data, if it is a mirror.
	existing   *informers.Object
	mirror     *informers.Loaded
	isReserved bool
	// stored is what the report on the hub says now.
	stored     fleet.Entry
	known      known
	missingFor time.Duration
	now        time.Time
}

// decision has no action if the mirror stays as it is.
type decision struct {
	// entry is nil if the report is not to list the name.
	entry *fleet.Entry
	// takesUp says that the hub gets a forgotten token back, because the mirror equals its copy.
	takesUp bool
	action  plan.Action
	why     plan.Why
	content object.Content
	// reason is set if the spoke is to have a Warning of its own.
	reason  plan.Reason
	warning string
	recheck time.Duration
}

func decide(s situation) decision {
	switch {
	case s.copy == nil && s.mirror == nil:
		return decision{}
	case s.copy == nil:
		return decideWithoutCopy(s)
	case s.mirror == nil && s.existing != nil, s.isReserved:
		return s.blocked(fleet.TargetConflict, "an object that is no mirror has that name, or keyferry keeps the name for itself; delete the object, or give the source another name on the hub")
	case s.mirror != nil && s.mirror.Rules.AsksToBeFilled():
		return s.blocked(fleet.TargetConflict, "the mirror asks to be filled from elsewhere; remove that annotation")
	case object.IsControlledType(s.copy.content.Type):
		return s.blocked(fleet.SourceUnusable, "the copy on the hub is a token or a Helm release, on which other controllers would act")
	}
	var present object.Content
	if s.mirror != nil {
		present = s.mirror.Content()
	}
	next, damage := annotations.MirrorOf(s.copy.content, present)
	if damage = cmp.Or(damage, content.CheckSize(next)); damage != nil {
		return s.blocked(fleet.SourceUnusable, fmt.Sprint("the copy on the hub cannot be mirrored: ", damage))
	}
	switch {
	case s.mirror != nil && next.Equal(present):
		entry := &fleet.Entry{UID: s.copy.UID, Version: s.copy.ResourceVersion, Tokens: []string{s.token()}, Progress: s.known.progress(), Pods: s.known.pods}
		return decision{entry: entry, takesUp: !s.isRemembered()}
	case s.mirror != nil && !s.isRemembered():
		return s.held()
	}
	return decideWrite(s, next)
}

func decideWrite(s situation, next object.Content) decision {
	token := rand.Text()[:16]
	d := decision{action: plan.Create, why: plan.Because(plan.Selected, "the hub has a copy for the cluster, and the mirror does not exist"), content: next}
	d.entry = &fleet.Entry{Tokens: append(s.keptTokens(), token), Progress: fleet.Progress{State: fleet.Delivering}}
	var leftOut []object.Ref
	if s.mirror != nil {
		d.action, d.why = plan.Update, plan.Because(plan.OutOfDate, "the mirror differs from the copy on the hub")
		if next.Type != s.mirror.Type || s.mirror.Immutable && !maps.Equal(next.Data, s.mirror.Data) {
			d.action = plan.Replace
		}
		leftOut = rotation.LeftOutOfNext(s.mirror, s.known.Down, s.now)
	}
	annotations.MarkMirror(next, token, leftOut)
	return d
}

func decideWithoutCopy(s situation) decision {
	if !s.isRemembered() {
		return s.held()
	}
	d := decision{entry: &fleet.Entry{Tokens: s.keptTokens(), Progress: fleet.Progress{State: fleet.Delivering}}, recheck: max(0, deletionDelay-s.missingFor)}
	if d.recheck == 0 && !s.mirror.Deleting() {
		d.action, d.why = plan.Delete, plan.Because(plan.SourceDeleted, "the hub has had no copy for the cluster for a minute")
	}
	return d
}

func (s situation) token() string {
	return s.mirror.Rules.MirrorToken()
}

// isRemembered reports whether the hub knows of the mirror's last write.
func (s situation) isRemembered() bool {
	return s.mirror != nil && slices.Contains(s.stored.Tokens, s.token())
}

// keptTokens never gives the hub back a token that it has forgotten.
func (s situation) keptTokens() []string {
	if !s.isRemembered() {
		return nil
	}
	return []string{s.token()}
}

func (s situation) blocked(reason fleet.Reason, warning string) decision {
	return decision{entry: &fleet.Entry{Tokens: s.keptTokens(), Progress: fleet.Progress{State: fleet.Blocked, Reason: reason}}, reason: plan.Reason(reason), warning: warning}
}

func (s situation) held() decision {
	return decision{
		entry:  &fleet.Entry{HeldToken: s.token(), Progress: fleet.Progress{State: fleet.Held, Reason: fleet.HubWentBack}},
		reason: plan.HubWentBack, warning: "the mirror stays as it is, since the hub has forgotten its last write, as after a restore; correct the sources there, and then run there: keyferry cluster resume",
		// The spoke may not watch its Lease.
		recheck: retryPeriod,
	}
}
