package replication

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// PlanAdoption returns the objects that keep a source from a namespace that it may push to. The daemon never calls it.
func (r *replicator) PlanAdoption(ctx context.Context, ref object.Ref) ([]plan.Blocker, error) {
	if err := r.checkPushes(ctx, ref); err != nil {
		return nil, err
	}
	found, err := r.findTargets(ctx, ref)
	if err != nil {
		return nil, err
	}
	var blockers []plan.Blocker
	for key := range found.Next {
		s, err := r.observe(ctx, key.Ref)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(s.claims, func(c claim) bool { return c.source.Ref() == ref })
		if i < 0 || !s.blocks(s.claims[i]) {
			continue
		}
		blocker, err := r.planBlocker(ctx, s, s.claims[i])
		if err != nil {
			return nil, err
		}
		blockers = append(blockers, blocker)
	}
	slices.SortFunc(blockers, func(a, b plan.Blocker) int { return a.Object.Compare(b.Object) })
	return blockers, nil
}

func (r *replicator) checkPushes(ctx context.Context, ref object.Ref) error {
	source := r.objects.Alive(ref)
	switch {
	case source == nil:
		return fmt.Errorf("%s does not exist", ref)
	case len(source.Rules.Pushes()) == 0 && rulesFault(source) == nil:
		return fmt.Errorf("%s is not pushed anywhere; name the source, once it has keyferry.io/replicate-to", ref)
	}
	fault, err := r.faultOf(ctx, source)
	if fault != nil {
		return fmt.Errorf("%s is frozen: %s", ref, fault.Message)
	}
	return err
}

// blocks reports whether the daemon leaves an existing object in the claim's way.
func (s *situation) blocks(c claim) bool {
	return s.existing != nil && !s.isCurrentSource(c.source) && !s.namespaceIsInvalid() && decide(s).source.Ref != c.source.Ref()
}

func (r *replicator) planBlocker(ctx context.Context, s *situation, c claim) (blocker plan.Blocker, err error) {
	blocker = plan.Blocker{Object: s.target, Obstacle: s.obstacleToAdoption()}
	if blocker.Obstacle != "" {
		return blocker, nil
	}
	s.marked, err = r.objects.Load(ctx, s.existing)
	if err != nil {
		return blocker, err
	}
	a := adoption{push: c.pushes[0]}
	a.source, err = r.objects.Load(ctx, c.source)
	if err != nil {
		return blocker, err
	}
	if predecessors := s.marked.Rules.Predecessors(); len(predecessors) > 0 {
		a.predecessor = &predecessors[0]
	}

	d := copyFrom(s, a.source, a.push, a.predecessor)
	if !s.hasContentsOf(a) || d.action != plan.Update {
		blocker.Obstacle = "its data or type differs from the source's"
		return blocker, nil
	}
	blocker.Remark = remarkOnAdoption(s.marked, d.content)
	blocker.Adopt = r.step(s, d).Write
	return blocker, nil
}

func (s *situation) obstacleToAdoption() string {
	switch rules := s.existing.Rules; {
	case s.marks != nil:
		return "it is a copy of " + s.marks.Source.Path()
	case s.existing.Deleting():
		return "it is being deleted"
	case s.existing.IsControlled():
		return "it is a token or a Helm release"
	case s.existing.HasTooManyFields():
		return content.ErrTooManyFields.Error()
	case !rules.IsCopy() && (rules.HasRules() || rules.Err(annotations.AnyActivity) != nil):
		return "it has rules of its own, which a copy would lose"
	}
	return ""
}

// remarkOnAdoption tells of another tool that would go on writing or deleting the object.
func remarkOnAdoption(o *informers.Loaded, after object.Content) string {
	var remarks []string
	if owner := metav1.GetControllerOfNoCopy(new(o.Meta())); owner != nil {
		remarks = append(remarks, fmt.Sprintf("%s %s owns it", owner.Kind, owner.Name))
	}
	if key := annotations.OwnershipKeyOf(after); key != "" {
		remarks = append(remarks, "another tool claims it by "+key)
	}
	if removed := describeRemoved(o.Content(), after); removed != "" {
		remarks = append(remarks, "adoption removes "+removed)
	}
	return strings.Join(remarks, "; ")
}
