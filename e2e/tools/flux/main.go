// flux applies the objects on standard input with Flux's own applier, and prints what that did to each.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	controller = "kustomize-controller"
	group      = "kustomize.toolkit.fluxcd.io"
)

var substitutes = flag.Bool("post-build", false, "replace variables, as a Kustomization with postBuild does")

func main() {
	flag.Parse()
	if err := apply(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func readManifests() (string, error) {
	text, err := io.ReadAll(os.Stdin)
	if err != nil || !*substitutes {
		return string(text), err
	}
	return envsubst.EvalEnv(string(text), false)
}

func apply(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	kube, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	text, err := readManifests()
	if err != nil {
		return err
	}
	objects, err := utils.ReadObjects(strings.NewReader(text))
	if err != nil {
		return err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	manager := ssa.NewResourceManager(kube, nil, ssa.Owner{Field: controller, Group: group})
	manager.SetOwnerLabels(objects, "apps", "flux-system")
	changes, err := manager.ApplyAll(ctx, objects, controllerOptions())
	if err != nil {
		return err
	}
	fmt.Println(changes)
	return nil
}

// controllerOptions has the settings with which kustomize-controller v1.9.6 calls the applier by default.
func controllerOptions() ssa.ApplyOptions {
	policy := func(value string) map[string]string { return map[string]string{group + "/ssa": value} }
	options := ssa.DefaultApplyOptions()
	options.ExclusionSelector, options.IfNotPresentSelector = policy("Ignore"), policy("IfNotPresent")
	options.ExclusionSelector[group+"/reconcile"] = "disabled"
	options.ForceSelector = map[string]string{group + "/force": "enabled"}
	options.Cleanup.Exclusions = policy("Merge")
	options.Cleanup.Annotations = []string{corev1.LastAppliedConfigAnnotation}
	options.Cleanup.FieldManagers = []ssa.FieldManager{{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply}}
	for _, name := range []string{"kubectl", "before-first-apply", controller} {
		options.Cleanup.FieldManagers = append(options.Cleanup.FieldManagers, ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationUpdate})
	}
	return options
}
