package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/writer"
	"github.com/keyferry/keyferry/metrics"
)

// This file plans the job exchange: the write of the report, and then the writes to the mirrors that depend on it.

const (
	// retryPeriod is about how soon a hub that has failed, or a mirror that is held, is looked at again.
	retryPeriod = 10 * time.Second
	// reportPause is the least time between two reports that no write waits for.
	reportPause = time.Second
	// jitter keeps many spokes from coming back at the same moment.
	jitter = 0.1
)

func (s *spoke) planExchange(ctx context.Context) (plan.Plan, error) {
	ref := object.NamespaceRef(s.MirrorNamespace)
	home, subject := s.graph.Namespaces.Get(ref), plan.Subject{Ref: ref, APIVersion: corev1.SchemeGroupVersion.String()}
	if home == nil || home.Terminating || home.Admission.Unread {
		return plan.Only(subject.Warning(plan.NamespaceUnavailable, "nothing is taken from the hub, since the mirror namespace does not exist, or keyferry may not get it; create it, or set --mirror-namespace")), nil
	}
	subject = plan.About(home)
	lease, copies, err := s.readHub(ctx)
	if err != nil {
		// An outage says nothing of how long a copy has been missing.
		s.missingSince = nil
		warning := subject.Warning(plan.HubUnavailable, "the mirrors stay as they are, since keyferry %v", err)
		return plan.Plan{Findings: []plan.Finding{warning}, Recheck: wait.Jitter(retryPeriod, 1)}, nil
	}
	status := fleet.StatusOf(lease)
	if status.Report != nil && status.Report.Cluster != string(home.UID) && status.Contested.Sub(status.Renewed) < fleet.Freshness {
		return s.planRivalry(subject, lease), nil
	}
	p := plan.Plan{EventSubject: subject}
	report := fleet.Report{Cluster: string(home.UID), Keyferry: s.Hub.Version, Entries: map[fleet.Name]fleet.Entry{}}
	isReported := false
	if err := s.planMirrors(ctx, copies, cmp.Or(status.Report, &fleet.Report{}), report.Entries, &isReported, &p); err != nil {
		return plan.Plan{}, err
	}
	s.planReport(lease, status, report, &isReported, &p)
	return p, nil
}

// readHub returns errors that continue a sentence about keyferry.
func (s *spoke) readHub(ctx context.Context) (*coordinationv1.Lease, map[fleet.Name]*hubCopy, error) {
	connection, err := s.Hub.Connect()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot use %w", err)
	}
	if s.link == nil || s.link.HubConnection != connection {
		if s.link != nil {
			s.link.stop()
		}
		s.link = s.connect(connection)
	}
	return s.link.read(ctx)
}

// planRivalry leaves the report to the cluster that has it, and only tells the hub. The two times in the Lease are both the hub's, and show when that cluster has gone.
func (s *spoke) planRivalry(subject plan.Subject, lease *coordinationv1.Lease) plan.Plan {
	last, _ := time.Parse(time.RFC3339, lease.Annotations[annotations.RivalMark]) // Without a readable mark, a new one is due.
	p := plan.Plan{EventSubject: subject, Recheck: wait.Jitter(retryPeriod, 1), Findings: []plan.Finding{subject.Warning(plan.ClusterConflict,
		"nothing is taken from the hub, since another cluster reports in its namespace %s; give each cluster a namespace of its own, or wait three minutes after the other has gone", lease.Namespace)}}
	if time.Since(last).Abs() >= fleet.RenewalPeriod/2 {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotations.RivalMark, time.Now().UTC().Format(time.RFC3339))
		p.Steps = []plan.Step{s.leaseStep(lease, fleet.RivalManager, "another cluster reports in the Lease", new(bool))}
	}
	return p
}

// planMirrors adds an entry for each name, and the steps for those that change. A step is taken only once isReported is set.
func (s *spoke) planMirrors(ctx context.Context, copies map[fleet.Name]*hubCopy, stored *fleet.Report, entries map[fleet.Name]fleet.Entry, isReported *bool, p *plan.Plan) error {
	names := sets.KeySet(stored.Entries)
	for _, mirror := range s.mirrors.List() {
		names.Insert(fleet.NameOf(mirror.Ref()))
	}
	missingSince, now, nameBytes := map[fleet.Name]time.Time{}, time.Now(), 0
	// What the cluster has already keeps its place in the report.
	for _, name := range append(sets.List(names), sets.List(sets.KeySet(copies).Difference(names))...) {
		target := name.In(s.MirrorNamespace)
		if nameBytes += len(name); !fleet.HasRoom(len(entries)+1, nameBytes) {
			p.Findings = append(p.Findings, p.EventSubject.Warning(plan.LimitExceeded,
				"the object is not mirrored, since a report has room for %d, or fewer with long names; send fewer to the cluster", fleet.MaxObjects).For(target))
			continue
		}
		if copies[name] == nil {
			missingSince[name] = cmp.Or(s.missingSince[name], now)
		}
		found := situation{copy: copies[name], stored: stored.Entries[name], isReserved: s.parser.IsReserved(target), missingFor: now.Sub(missingSince[name]), now: now}
		if err := s.observe(ctx, target, &found); err != nil {
			return err
		}
		d := decide(found)
		if d.takesUp {
			// Just after a restore, the watch still shows the copy that the hub has lost.
			if err := s.link.confirm(ctx, name, found.copy); err != nil {
				return err
			}
		}
		if p.Recheck = plan.Sooner(p.Recheck, d.recheck); d.entry != nil {
			entries[name] = *d.entry
		}
		if d.reason != "" {
			p.Findings = append(p.Findings, p.EventSubject.Warning(d.reason, "%s", d.warning).For(target))
		}
		if d.action != "" {
			p.Steps = append(p.Steps, s.mirrorStep(name, found, d, isReported))
		}
	}
	s.missingSince = missingSince
	return nil
}

func (s *spoke) observe(ctx context.Context, target object.Ref, found *situation) (err error) {
	found.existing = s.graph.Objects.Get(target)
	token := ""
	if o := found.existing; o != nil && !o.HasTooManyFields() {
		token = o.Rules.MirrorToken()
	}
	// The last write may have been made, and not be in the cache yet. Its token must not leave the report then.
	if tokens := found.stored.Tokens; len(tokens) > 0 && tokens[len(tokens)-1] != token {
		if err := s.graph.Objects.Confirm(ctx, target, s.graph.Objects.Alive(target)); err != nil {
			return err
		}
		if s.graph.Objects.Get(target) != found.existing {
			return fmt.Errorf("%w: %s has changed", object.ErrOutdated, target)
		}
	}
	if token != "" {
		found.known = s.progress.of(found.existing)
		found.mirror, err = s.graph.Objects.Load(ctx, found.existing)
	}
	return err
}

func (s *spoke) mirrorStep(name fleet.Name, found situation, d decision, isReported *bool) plan.Step {
	link, target := s.link, name.In(s.MirrorNamespace)
	return plan.Step{Action: d.action, Source: name.In(link.Namespace), Target: target, Why: d.why, Write: func(ctx context.Context) error {
		if !*isReported {
			return fmt.Errorf("%w: the report was not written", object.ErrOutdated)
		}
		// The hub that has just taken the report must have this very copy. The watch may still be showing the hub as it was before a restore.
		if err := link.confirm(ctx, name, found.copy); err != nil {
			return err
		}
		switch d.action {
		case plan.Create:
			return s.writer.Create(ctx, target, d.content)
		case plan.Replace:
			return s.writer.Replace(ctx, found.mirror, d.content)
		case plan.Delete:
			return s.writer.Delete(ctx, found.mirror)
		default:
			return s.writer.Update(ctx, found.mirror, d.content)
		}
	}}
}

// planReport puts the write of the report first, if it has news, a mirror waits for it, or a minute has passed.
func (s *spoke) planReport(lease *coordinationv1.Lease, status fleet.Status, report fleet.Report, isReported *bool, p *plan.Plan) {
	text, now := report.Encode(), time.Now()
	pause := fleet.RenewalPeriod
	if text != lease.Annotations[annotations.ReportMark] {
		pause = reportPause
	}
	last := cmp.Or(lease.Spec.RenewTime, &metav1.MicroTime{}).Time
	// A Lease that was restored from a backup has no times of the hub's.
	if left := pause - now.Sub(last).Abs(); left > 0 && len(p.Steps) == 0 && !status.Renewed.IsZero() {
		p.Recheck = plan.Sooner(p.Recheck, wait.Jitter(left, jitter))
		p.Gauges.AddTime(metrics.Report, p.EventSubject.Ref, last)
		return
	}
	p.Recheck = plan.Sooner(p.Recheck, wait.Jitter(fleet.RenewalPeriod, jitter))
	p.Gauges.AddTime(metrics.Report, p.EventSubject.Ref, now)
	if status.Report != nil && status.Report.Cluster != report.Cluster {
		delete(lease.Annotations, annotations.RivalMark)
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotations.ReportMark, text)
	lease.Spec.RenewTime = &metav1.MicroTime{Time: now}
	p.Steps = slices.Insert(p.Steps, 0, s.leaseStep(lease, fleet.SpokeManager, "the report has news, or is a minute old", isReported))
}

// leaseStep is the one write that a spoke makes on its hub. It carries the resourceVersion of the Lease that was planned on.
func (s *spoke) leaseStep(lease *coordinationv1.Lease, manager, because string, isWritten *bool) plan.Step {
	onHub := writer.Writer{Client: s.link.Client, Metrics: s.writer.Metrics}
	ref := object.Ref{Kind: object.Lease, Namespace: lease.Namespace, Name: lease.Name}
	return plan.Step{Action: plan.Update, Source: ref, Target: ref, Why: plan.Because(plan.Reporting, "%s", because), IsRoutine: true, Write: func(ctx context.Context) error {
		err := onHub.UpdateLease(ctx, lease, manager)
		*isWritten = err == nil
		return err
	}}
}
