package cli

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func daemonIn(namespace string, args ...string) runtime.Object {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "keyferry", Labels: Map{"app.kubernetes.io/name": "keyferry"}}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "keyferry", Args: args}}
	return d
}

func TestCommandThatWritesTakesNoFlagsFromATenantsDeployment(t *testing.T) {
	operators, tenants := daemonIn(usualNamespace, "--max-deletes=7"), daemonIn("tenant", "--max-deletes=99")
	for name, test := range map[string]struct {
		deployments []runtime.Object
		refusal     string
	}{
		"only the operator has one": {deployments: []runtime.Object{operators}},
		"only a tenant has one":     {[]runtime.Object{tenants}, "any tenant can label a Deployment"},
		"both have one":             {[]runtime.Object{operators, tenants}, "2 Deployments have the label"},
		"there is none":             {nil, "no Deployment has the label"},
	} {
		t.Run(name, func(t *testing.T) {
			o, err := parseDaemonArgs(nil)
			Equal(t, "error", err, nil)
			o.canWrite, o.yes = true, true
			_, err = o.choosePolicy(t.Context(), fake.NewSimpleClientset(test.deployments...), "default")
			if test.refusal != "" {
				Contains(t, fmt.Sprint(err), "nothing was changed", test.refusal)
				return
			}
			Equal(t, "error", err, nil)
			Equal(t, "--max-deletes", o.config.MaxDeletes, 7)
		})
	}
}
