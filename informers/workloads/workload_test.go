package workloads

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestUses(t *testing.T) {
	const volumes = `
volumes:
  - {name: whole, secret: {secretName: whole}}
  - {name: items, configMap: {name: items, optional: true, items: [{key: a, path: dir/a}, {key: b, path: b}]}}
  - {name: both, projected: {sources: [{secret: {name: p}}, {configMap: {name: p, items: [{key: c, path: c}]}}, {downwardAPI: {}}]}}
  - {name: unmounted, secret: {secretName: unmounted}}
imagePullSecrets: [{name: registry}]
`
	for container, want := range (fixture.Map{
		"{}": "",
		"envFrom: [{secretRef: {name: s}}, {configMapRef: {name: s, optional: true}}]":                                            "ConfigMap s (optional): all, Secret s: all",
		"env: [{value: x}, {valueFrom: {secretKeyRef: {name: s, key: b}}}, {valueFrom: {secretKeyRef: {name: s, key: a}}}]":       "Secret s: a b",
		"{env: [{valueFrom: {configMapKeyRef: {name: s, key: a}}}], envFrom: [{configMapRef: {name: s, optional: true}}]}":        "ConfigMap s: all",
		"volumeMounts: [{name: whole}, {name: items}, {name: both}]":                                                              "ConfigMap items (optional): a b, ConfigMap p: c, Secret p: all, Secret whole: all",
		"volumeMounts: [{name: whole, subPath: k}, {name: items, subPath: ./dir}]":                                                "ConfigMap items (optional): a, Secret whole: k",
		"volumeMounts: [{name: whole, subPath: k}, {name: whole, subPathExpr: $(X)}, {name: items, subPath: di}, {name: absent}]": "Secret whole: all",
	}) {
		for _, list := range []string{"containers", "initContainers"} {
			var spec corev1.PodSpec
			fixture.Equal(t, "error", yaml.UnmarshalStrict([]byte(volumes+list+":\n  - "+container), &spec), nil)
			var got []string
			for ref, use := range usesOf(&spec) {
				name := string(ref.Kind) + " " + ref.Name
				if use.IsOptional {
					name += " (optional)"
				}
				got = append(got, name+": "+cmp.Or(strings.Join(use.Keys, " "), "all"))
			}
			slices.Sort(got)
			fixture.Equal(t, container, strings.Join(got, ", "), want)
		}
	}
}

func TestRolloutIsFinishedOnlyWhenEveryPodIsNewAndAvailable(t *testing.T) {
	deployment := func(status appsv1.DeploymentStatus) Progress {
		return describeDeployment(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: status}).Progress
	}
	statefulSet := func(partition, updated int32) Progress {
		strategy := appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}}
		return describeStatefulSet(&appsv1.StatefulSet{
			Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3)), UpdateStrategy: strategy}, Status: appsv1.StatefulSetStatus{AvailableReplicas: 3, UpdatedReplicas: updated},
		}).Progress
	}
	daemonSet := func(updated, available int32) Progress {
		return describeDaemonSet(&appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, UpdatedNumberScheduled: updated, NumberAvailable: available}}).Progress
	}
	for name, test := range map[string]struct {
		progress Progress
		finished bool
	}{
		"a Deployment that has rolled":        {deployment(appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}), true},
		"one whose controller is behind":      {deployment(appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}), false},
		"one whose old pod is still there":    {deployment(appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 2, UpdatedReplicas: 1, AvailableReplicas: 1}), false},
		"one whose new pod is not ready":      {deployment(appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1, UpdatedReplicas: 1}), false},
		"a StatefulSet down to its partition": {statefulSet(2, 1), true},
		"one that is half-way":                {statefulSet(0, 1), false},
		"a DaemonSet that has rolled":         {daemonSet(2, 2), true},
		"one with an old pod":                 {daemonSet(1, 2), false},
		"one with a pod that is not ready":    {daemonSet(2, 1), false},
	} {
		fixture.Equal(t, name, test.progress.IsFinished(), test.finished)
	}
}

func TestWorkloadThatHasNotOptedInKeepsOnlyItsIdentity(t *testing.T) {
	d := fixture.NewDeployment(fixture.Named("Deployment", "a/web").Annotated("note", "x").Labelled("app", "web"), fixture.Named("Secret", "a/s"))
	w := slimWorkload(annotations.AllDialects(), object.Deployment.Resource(), describeDeployment(d))
	fixture.Equal(t, "whether it keeps more", w.Rules != nil || w.Pods != nil || w.Loan != nil, false)
}

func TestEachWorkloadKindHasARow(t *testing.T) {
	var rows []object.Kind
	for _, kind := range Kinds {
		rows = append(rows, kind.Kind)
	}
	fixture.Equal(t, "kinds", rows, object.WorkloadKinds())
}
