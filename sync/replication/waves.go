package replication

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// This file says which waves may get a source's value, and what to report. It is pure.

// namedPerWave is how many workloads or namespaces a message names.
const namedPerWave = 5

// wave is what the cluster shows of one.
type wave struct {
	having, lacking []object.Ref
	// blocked counts the copies that cannot get the value for reasons of their own. They hold up nothing.
	blocked int
	// unknown has the namespaces that keyferry cannot read.
	unknown []object.Ref
	// restarting has the workloads whose restart for the value has not finished, and stuck those of them that need help.
	restarting, stuck []object.Ref
}

func (w wave) isEmpty() bool {
	return len(w.having)+len(w.lacking)+w.blocked+len(w.unknown) == 0
}

func (w wave) isDone() bool {
	return len(w.lacking)+len(w.unknown)+len(w.restarting) == 0
}

// progress is how far a term has let one value go.
type progress struct {
	// lastOpen is the last wave that may get it. A wave never closes again.
	lastOpen int
	// doneAt has the time since which each wave has been done, or zero.
	doneAt []time.Time
}

// advance opens each wave whose earlier ones have all been done for as long as the soak.
func (p progress) advance(waves []wave, soak time.Duration, now time.Time) progress {
	next := progress{lastOpen: p.lastOpen, doneAt: make([]time.Time, len(waves))}
	isClear := true
	for i, w := range waves {
		if isClear {
			next.lastOpen = max(next.lastOpen, i)
		}
		if w.isDone() {
			next.doneAt[i] = cmp.Or(p.doneAt[i], now)
		}
		isClear = isClear && w.isDone() && (len(w.having) == 0 || now.Sub(next.doneAt[i]) >= soak)
	}
	// With the value everywhere, a copy that someone edits is repaired at once.
	if !slices.ContainsFunc(waves, func(w wave) bool { return len(w.lacking)+len(w.unknown) > 0 }) {
		next.lastOpen = len(waves) - 1
	}
	return next
}

func countLacking(waves []wave) int {
	count := 0
	for _, w := range waves {
		count += len(w.lacking)
	}
	return count
}

// reportWaves goes by the cluster alone, so that status says the same as the leader.
func reportWaves(source plan.Subject, order *annotations.Waves, waves []wave) []plan.Finding {
	var findings []plan.Finding
	for i, w := range waves {
		name, waiting := order.Describe(i), countLacking(waves[i+1:])
		switch {
		case w.isEmpty() && i == len(waves)-1:
			continue
		case w.isEmpty():
			findings = append(findings, source.Warning(plan.EmptyWave,
				"%s has none of the source's namespaces, so the next wave goes in its place; correct keyferry.io/rollout-order", name))
			continue
		case waiting > 0 && len(w.unknown) > 0:
			findings = append(findings, source.Warning(plan.RolloutHeld,
				"the value stops at %s, and keyferry holds %s, since it cannot read %s; let it read them, or remove keyferry.io/rollout-order to send the value everywhere",
				name, plan.Copies(waiting), nameSome(w.unknown)))
		case waiting > 0 && len(w.stuck) > 0:
			findings = append(findings, source.Warning(plan.RolloutHeld,
				"the value stops at %s, and keyferry holds %s, since the restart does not finish for %s; if the value is at fault, correct it or put the old one back; "+
					"if not, repair or delete those workloads, or remove keyferry.io/rollout-order to send the value everywhere", name, plan.Copies(waiting), nameSome(w.stuck)))
		}
		isNextWaiting := waiting > 0 && len(waves[i+1].having) == 0
		findings = append(findings, source.Note(plan.Wave, "%s: %s", name, w.describe(order.Soak, isNextWaiting)))
	}
	for i := range findings {
		findings[i].Annotation = annotations.RolloutOrderAnnotation
	}
	return findings
}

func (w wave) describe(soak time.Duration, isNextWaiting bool) string {
	text := fmt.Sprintf("the value is in %d of %s", len(w.having), plan.Copies(len(w.having)+len(w.lacking)+w.blocked+len(w.unknown)))
	if w.blocked > 0 {
		text += fmt.Sprintf(", and is blocked in %d", w.blocked)
	}
	switch {
	case len(w.restarting) > 0:
		text += "; the restart has not finished for " + nameSome(w.restarting)
	case w.isDone() && isNextWaiting && soak > 0 && len(w.having) > 0:
		text += "; it soaks for " + soak.String()
	}
	return text
}

func nameSome(refs []object.Ref) string {
	var names []string
	for _, ref := range slices.SortedFunc(slices.Values(refs), object.Ref.Compare)[:min(len(refs), namedPerWave)] {
		names = append(names, ref.String())
	}
	if more := len(refs) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
