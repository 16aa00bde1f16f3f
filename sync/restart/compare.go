package restart

import "github.com/keyferry/keyferry/internal/annotations"

// comparison is the data that the pods have, against the data that there is.
type comparison struct {
	// inPods is the mark as it should be now, and afterRestart as it should be then.
	inPods, afterRestart annotations.UsedData
	// changed has the objects whose data the pods lack.
	changed []followed
	// isRollingOut says that a new pod template brings other changes to the pods, so that those need no restart.
	isRollingOut bool
}

// compare is pure.
func compare(s situation) comparison {
	tag, marked := s.key.tagFor(s.workload), s.marks.UsedData
	c := comparison{
		inPods:       annotations.UsedData{KeyTag: tag, Objects: map[annotations.LocalRef]annotations.Digest{}},
		afterRestart: annotations.UsedData{KeyTag: tag, Objects: map[annotations.LocalRef]annotations.Digest{}},
	}
	// Such a workload cannot be restarted, and has no need to be.
	isIdle := s.workload.Pods.Obstacle != "" && s.workload.Pods.HasNoPods()
	for _, f := range s.followed {
		before, isMarked := marked.Objects[f.ref]
		// With another key or another choice of keys, the two digests say nothing about each other.
		isKnown := isMarked && marked.KeyTag == tag && before.Keys == f.digest.Keys
		now := f.digest
		switch {
		case f.object != nil:
		case f.use.IsOptional:
			now.Values = absent
		case isKnown:
			now = before
		default:
			// No pod starts until the object exists, so each will have its first data.
			continue
		}
		switch {
		case !isKnown || isIdle:
			before = now
		case f.isRolledOut:
			c.isRollingOut = c.isRollingOut || f.object != nil
			before = now
		// A deletion by itself restarts nothing.
		case before != now && f.object != nil:
			c.changed = append(c.changed, f)
		}
		c.inPods.Objects[f.ref], c.afterRestart.Objects[f.ref] = before, now
	}
	return c
}
