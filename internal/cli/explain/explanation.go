package explain

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/events"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// maxSuggestions bounds the sources of the same name that are suggested for an object that does not exist.
const maxSuggestions = 3

// Explanation is the answer about one object. docs/commands.md describes its JSON.
type Explanation struct {
	Object object.Ref `json:"object"`
	Exists bool       `json:"exists"`
	// Answer is set if the question was about one namespace.
	Answer *Answer     `json:"answer,omitempty"`
	From   []LinkState `json:"from"`
	To     []LinkState `json:"to"`
	// Items is what is pending, held, blocked or noted on the way.
	Items []status.Item `json:"items"`

	// IsUnabridged has the text list every link.
	IsUnabridged bool `json:"-"`
	// namesakes are the sources that have targets of the object's name elsewhere.
	namesakes []object.Ref
}

// Answer says whether a namespace gets the object, and why.
type Answer struct {
	Namespace string `json:"namespace"`
	Gets      bool   `json:"gets"`
	// IsUnknown says that the daemon may give it the object although Gets is false, since the command sees less.
	IsUnknown bool `json:"unknown,omitempty"`
	// MayPull says that a target there would get the object, or its certificates, by asking for it.
	MayPull bool     `json:"mayPull"`
	Reasons []string `json:"reasons"`
}

// AddPulls takes a sentence for each consent or grant that covers the namespace.
func (a *Answer) AddPulls(reasons []string) {
	a.MayPull, a.Reasons = len(reasons) > 0, append(a.Reasons, reasons...)
	if !a.MayPull && !a.Gets && !a.IsUnknown {
		a.Reasons = append(a.Reasons, "it may not pull the object either")
	}
}

// explain follows the object's data both ways. It leaves the recorder empty.
func (r *recorder) explain(ref object.Ref, exists bool) *Explanation {
	g := r.graph()
	e := g.follow(ref, exists)
	e.Items = g.itemsOn(e)
	if e.IsEmpty() {
		e.namesakes = g.sourcesOfNamesakes(ref)
	}
	return e
}

// explainTo is explain for the links that lead to one namespace. The reasons are those of the object's own push.
func (r *recorder) explainTo(ref object.Ref, exists bool, namespace string, reasons []string) *Explanation {
	g := r.graph()
	e := g.follow(ref, exists)
	e.To = leadingTo(namespace, e.To)
	gets := slices.ContainsFunc(e.To, func(l LinkState) bool { return l.Target.Namespace == namespace && l.delivers() })
	e.Answer = &Answer{Namespace: namespace, Gets: gets || exists && ref.Namespace == namespace, Reasons: reasons}
	e.Items = g.itemsOn(e)
	for _, item := range e.Items {
		if item.Target.Namespace == namespace && slices.Contains(events.FailureReasons, item.Reason) {
			e.Answer.Reasons = append(e.Answer.Reasons, "but the daemon fails there: "+item.Message)
		}
	}
	return e
}

func (g graph) follow(ref object.Ref, exists bool) *Explanation {
	return &Explanation{
		Object: ref,
		Exists: exists,
		From:   walk(ref, g.byTarget, sourceOf, func(l LinkState) bool { return l.isConnected }),
		// A blocked target passes on data of its own, or old data.
		To: walk(ref, g.bySource, targetOf, func(l LinkState) bool { return l.isConnected && l.Outcome != plan.Blocked }),
	}
}

// leadingTo keeps the links into the namespace, and those on the way to them.
func leadingTo(namespace string, links []LinkState) []LinkState {
	kept, neededDepth := []LinkState{}, 0
	for _, link := range slices.Backward(links) {
		if link.Target.Namespace == namespace || link.Depth == neededDepth {
			kept = append(kept, link)
			neededDepth = link.Depth - 1
		}
	}
	slices.Reverse(kept)
	return kept
}

func (g graph) itemsOn(e *Explanation) []status.Item {
	found, objects := sets.New[status.Item](), sets.New(e.Object)
	for _, link := range slices.Concat(e.From, e.To) {
		found.Insert(link.items...)
		if link.isConnected {
			objects.Insert(link.Source, link.Target)
		}
	}
	for ref := range objects {
		found.Insert(g.about[ref]...)
	}
	items := slices.DeleteFunc(found.UnsortedList(), func(item status.Item) bool { return item.Outcome == status.InSync })
	return status.Distinct(items)
}

func (g graph) sourcesOfNamesakes(ref object.Ref) []object.Ref {
	var sources []object.Ref
	for source, links := range g.bySource {
		if slices.ContainsFunc(links, func(l *LinkState) bool { return l.Target.Kind == ref.Kind && l.Target.Name == ref.Name }) {
			sources = append(sources, source)
		}
	}
	slices.SortFunc(sources, object.Ref.Compare)
	return sources[:min(len(sources), maxSuggestions)]
}

// IsEmpty reports whether the object does not exist, and no plan mentions it.
func (e *Explanation) IsEmpty() bool {
	return !e.Exists && len(e.From)+len(e.To)+len(e.Items) == 0
}

// NextCommands returns the arguments of the commands that may help.
func (e *Explanation) NextCommands() []string {
	var commands []string
	for _, source := range e.namesakes {
		commands = append(commands, "explain "+source.KubectlArgs()+" --to "+e.Object.Namespace)
	}
	for _, item := range e.Items {
		switch {
		case item.SuggestsPrune:
			commands = append(commands, "prune "+item.Object.KubectlArgs())
		case item.Outcome == plan.Blocked && (item.Reason == plan.TargetConflict || item.Reason == plan.AdoptionBlocked):
			commands = append(commands, "adopt "+item.Object.KubectlArgs())
		}
	}
	slices.Sort(commands)
	commands = slices.Compact(commands)
	return commands[:min(len(commands), maxSuggestions)]
}
