package status

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// View is how a command's sight differs from the daemon's. The zero View is the same sight.
type View struct {
	// Namespaces is the command's --namespaces, if the daemon may read others too.
	Namespaces sets.Set[string]
	// GuessesPushers and GuessesDialects say that the daemon's --source-namespaces, or its --dialects, is not known.
	GuessesPushers, GuessesDialects bool
	// Failures is what only the daemon knows.
	Failures Failures
}

// Hides reports whether the daemon may read a namespace that the command does not.
func (v View) Hides(namespace string) bool {
	return len(v.Namespaces) > 0 && namespace != "" && !v.Namespaces.Has(namespace)
}

// aboutAllTargets are the reasons that take all of a source's targets, or all namespaces, into account.
var aboutAllTargets = []plan.Reason{
	plan.NothingSelected, plan.DeletionHeld, plan.NearMiss, plan.EmptyWave, plan.RolloutHeld, plan.Wave, plan.RolloutStep,
	plan.RestartsHeld, plan.Frozen,
}

const dependsOnOthers = "it depends on namespaces or labels outside the --namespaces that you gave"

// Correct turns a plan that the command has made into what it can say of the daemon's.
func (v View) Correct(p plan.Plan) plan.Plan {
	hidden := slices.IndexFunc(p.Sources, func(source object.Ref) bool { return v.Hides(source.Namespace) })
	p.Findings = slices.Clone(p.Findings)
	for i, f := range p.Findings {
		var cause string
		switch {
		case hidden >= 0 && f.Reason == plan.SourceUnavailable:
			cause = "its source, " + p.Sources[hidden].String() + ", is outside the --namespaces that you gave"
		case len(v.Namespaces) > 0 && (f.NeedsLabels || slices.Contains(aboutAllTargets, f.Reason)):
			cause = dependsOnOthers
		case len(v.Namespaces) > 0 && f.Reason == plan.NamespaceUnavailable:
			cause = "the namespace does not exist, or you may not list and watch all that keyferry needs in it"
		case len(v.Namespaces) > 0 && f.Reason == plan.NamespaceUnread:
			p.Findings[i] = f.Subject.Note(f.Reason, "you may not get the Namespace, so the command goes as if it had no accept-from and no grants")
			continue
		case v.GuessesPushers && f.Reason == plan.PushRefused:
			cause = "it depends on the daemon's --source-namespaces, which you can pass"
		case v.GuessesDialects && f.Reason == plan.DialectOff && f.IsWarning():
			cause = "it depends on the daemon's --dialects, which you can pass"
		default:
			continue
		}
		p.Findings[i] = unknown(f.Subject, cause).For(f.Target)
	}
	if len(v.Namespaces) > 0 && slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return slices.Contains(aboutAllTargets, s.Why.Reason) }) {
		p.Steps, p.Findings = nil, append(p.Findings, unknown(p.EventSubject, dependsOnOthers))
	}
	return v.Failures.correct(p)
}

func unknown(subject plan.Subject, cause string) plan.Finding {
	return subject.Note(plan.NotChecked, "the command cannot tell how it fares, since %s", cause).As(plan.Unknown)
}
