package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/kubernetes"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/status"
	"github.com/keyferry/keyferry/internal/fleet"
)

// List is what keyferry cluster list prints. docs/fleet.md describes its JSON.
type List struct {
	Items []Cluster `json:"items"`
}

// Cluster is the last report of one.
type Cluster struct {
	Name       string    `json:"name"`
	LastReport time.Time `json:"lastReport,omitzero"`
	Version    string    `json:"version,omitempty"`
	// Objects counts them by their state.
	Objects map[fleet.State]int `json:"objects"`
	// Silence says why the report is no evidence.
	Silence string `json:"silence,omitempty"`

	// report is nil if there is none.
	report *fleet.Report
}

// Read lists the clusters, in the order of their names.
func Read(ctx context.Context, client kubernetes.Interface) (List, error) {
	namespaces, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return List{}, err
	}
	found, err := client.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + fleet.LeaseName})
	if err != nil {
		return List{}, err
	}
	leases := map[string]*coordinationv1.Lease{}
	for i, lease := range found.Items {
		leases[lease.Namespace] = &found.Items[i]
	}
	all := List{Items: []Cluster{}}
	for _, namespace := range namespaces.Items {
		if admission, _ := annotations.ParseNamespace(&namespace.ObjectMeta); admission.IsCluster {
			all.Items = append(all.Items, describe(namespace.Name, leases[namespace.Name]))
		}
	}
	return all, nil
}

func describe(name string, lease *coordinationv1.Lease) Cluster {
	c := Cluster{Name: name, Objects: map[fleet.State]int{}, Silence: "has no Lease; apply its manifest"}
	if lease == nil {
		return c
	}
	found := fleet.StatusOf(lease)
	c.LastReport, c.report, c.Silence = found.Renewed, found.Report, ""
	if silence := found.Silence(time.Now()); silence != nil {
		c.Silence = silence.Error()
	}
	if c.report != nil {
		c.Version = c.report.Keyferry
		for _, entry := range c.report.Entries {
			c.Objects[entry.State]++
		}
	}
	return c
}

// IsSettled reports whether every cluster has a fresh report in which all is done.
func (l List) IsSettled() bool {
	return !slices.ContainsFunc(l.Items, func(c Cluster) bool { return c.Silence != "" || c.Objects[fleet.Done] < len(c.report.Entries) })
}

// WriteText prints a table.
func (l List) WriteText(w io.Writer) error {
	if len(l.Items) == 0 {
		_, err := fmt.Fprintln(w, "No Namespace stands for a cluster. To add one, see keyferry cluster manifest --help.")
		return err
	}
	table := status.NewTable(w)
	fmt.Fprintln(table, "CLUSTER\tLAST REPORT\tVERSION\tOBJECTS")
	for _, c := range l.Items {
		age, counts := "never", []string{}
		if !c.LastReport.IsZero() {
			age = duration.HumanDuration(time.Since(c.LastReport)) + " ago"
		}
		for _, state := range fleet.States {
			if c.Objects[state] > 0 {
				counts = append(counts, fmt.Sprint(c.Objects[state], " ", state))
			}
		}
		objects := cmp.Or(strings.Join(counts, ", "), "none")
		if c.Silence != "" {
			objects = "unknown, since it " + c.Silence
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.Name, age, cmp.Or(c.Version, "-"), objects)
	}
	return table.Flush()
}
