package cluster

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Held is what keyferry cluster resume prints. docs/fleet.md describes its JSON.
type Held struct {
	Items []Mirror `json:"items"`
	// tokens has the held token of each, by cluster.
	tokens map[string]map[fleet.Name]string
}

// Mirror is one that is held.
type Mirror struct {
	Cluster string     `json:"cluster"`
	Name    fleet.Name `json:"name"`
	// Action is update if the hub has a copy for the cluster, and else delete.
	Action plan.Action `json:"action"`
}

// PlanResume covers the named clusters, or all of them.
func PlanResume(ctx context.Context, client kubernetes.Interface, all List, names ...string) (*Held, error) {
	for _, name := range names {
		if !slices.ContainsFunc(all.Items, func(c Cluster) bool { return c.Name == name }) {
			return nil, fmt.Errorf("no Namespace %q stands for a cluster; see keyferry cluster list", name)
		}
	}
	held := &Held{Items: []Mirror{}, tokens: map[string]map[fleet.Name]string{}}
	for _, c := range all.Items {
		if c.Objects[fleet.Held] == 0 || len(names) > 0 && !slices.Contains(names, c.Name) {
			continue
		}
		held.tokens[c.Name] = map[fleet.Name]string{}
		for _, name := range slices.Sorted(maps.Keys(c.report.Entries)) {
			if entry := c.report.Entries[name]; entry.State == fleet.Held {
				action, err := actionFor(ctx, client, name.In(c.Name))
				if err != nil {
					return nil, err
				}
				held.Items, held.tokens[c.Name][name] = append(held.Items, Mirror{c.Name, name, action}), entry.HeldToken
			}
		}
	}
	return held, nil
}

func actionFor(ctx context.Context, client kubernetes.Interface, ref object.Ref) (plan.Action, error) {
	var found metav1.Object
	var err error
	if ref.Kind == object.Secret {
		found, err = client.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	} else {
		found, err = client.CoreV1().ConfigMaps(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || err == nil && annotations.ForwardOf(object.Content{Annotations: found.GetAnnotations()}) == "" {
		return plan.Delete, nil
	}
	return plan.Update, err
}

// WriteText prints a line for each mirror.
func (h *Held) WriteText(w io.Writer) error {
	effects := map[plan.Action]string{plan.Update: "gets what the hub has now, which may be older", plan.Delete: "is deleted, since the hub has no copy for the cluster"}
	table := status.NewTable(w)
	for _, mirror := range h.Items {
		fmt.Fprintf(table, "%s\t%s\t%s\n", mirror.Cluster, mirror.Name, effects[mirror.Action])
	}
	return table.Flush()
}

// Apply gives the hub back the tokens of the mirrors that were listed, and of no other.
func (h *Held) Apply(ctx context.Context, client kubernetes.Interface) error {
	for _, name := range slices.Sorted(maps.Keys(h.tokens)) {
		leases := client.CoordinationV1().Leases(name)
		// The cluster renews the Lease meanwhile.
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			lease, err := leases.Get(ctx, fleet.LeaseName, metav1.GetOptions{})
			if err != nil {
				return err
			}
			report, err := fleet.Decode(lease.Annotations[annotations.ReportMark])
			if err != nil {
				return fmt.Errorf("its report %w", err)
			}
			for mirror, token := range h.tokens[name] {
				if report.Entries[mirror].State == fleet.Held {
					report.Entries[mirror] = fleet.Entry{Tokens: []string{token}, Progress: fleet.Progress{State: fleet.Delivering}}
				}
			}
			lease.Annotations[annotations.ReportMark] = report.Encode()
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: fleet.ResumeManager})
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot resume %s, nor the clusters listed after it: %w", name, err)
		}
	}
	return nil
}
