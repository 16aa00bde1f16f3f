// argocd compares the objects on standard input with the cluster, using Argo CD's own engine, and prints those that are out of sync.
// With -sync it then syncs them all.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/argoproj/gitops-engine/pkg/cache"
	"github.com/argoproj/gitops-engine/pkg/diff"
	"github.com/argoproj/gitops-engine/pkg/engine"
	"github.com/argoproj/gitops-engine/pkg/sync"
	"github.com/argoproj/gitops-engine/pkg/sync/common"
	"github.com/argoproj/gitops-engine/pkg/utils/kube"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	manager    = "argocd-controller"
	trackingID = "argocd.argoproj.io/tracking-id"
)

var (
	syncs        = flag.Bool("sync", false, "sync after the comparison")
	isServerSide = flag.Bool("server-side", false, "as with the application's sync option ServerSideApply=true")
)

func main() {
	flag.Parse()
	// The API server takes the manager of a client-side apply from the User-Agent, which begins with the program's name.
	os.Args[0] = manager
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func readTargets() ([]*unstructured.Unstructured, error) {
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		return nil, err
	}
	targets, err := kube.SplitYAML(text)
	for _, target := range targets {
		id := fmt.Sprintf("apps:%s/%s:%s/%s", target.GroupVersionKind().Group, target.GetKind(), target.GetNamespace(), target.GetName())
		target.SetAnnotations(labels.Merge(target.GetAnnotations(), labels.Set{trackingID: id}))
	}
	return targets, err
}

func run(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 1000, 1000
	targets, err := readTargets()
	if err != nil {
		return err
	}
	cluster := cache.NewClusterCache(config, cache.SetLogr(logr.Discard()))
	if err := cluster.EnsureSynced(); err != nil {
		return err
	}
	if err := printOutOfSync(cluster, targets); err != nil || !*syncs {
		return err
	}
	results, err := engine.NewEngine(config, cluster, engine.WithLogr(logr.Discard())).Sync(ctx, targets, prunesNothing, "HEAD", metav1.NamespaceDefault,
		sync.WithLogr(logr.Discard()), sync.WithServerSideApply(*isServerSide), sync.WithServerSideApplyManager(manager))
	for _, result := range results {
		if result.Status == common.ResultCodeSyncFailed {
			return fmt.Errorf("%s: %s", result.ResourceKey.String(), result.Message)
		}
	}
	return err
}

func prunesNothing(*cache.Resource) bool { return false }

func printOutOfSync(cluster cache.ClusterCache, targets []*unstructured.Unstructured) error {
	live, err := cluster.GetManagedLiveObjs(targets, prunesNothing)
	if err != nil {
		return err
	}
	pairs := sync.Reconcile(targets, live, metav1.NamespaceDefault, cluster)
	results, err := diff.DiffArray(pairs.Target, pairs.Live,
		diff.WithLogr(logr.Discard()), diff.WithStructuredMergeDiff(*isServerSide), diff.WithGVKParser(cluster.GetGVKParser()), diff.WithManager(manager))
	if err != nil {
		return err
	}
	for i, result := range results.Diffs {
		if target := pairs.Target[i]; result.Modified {
			fmt.Printf("%s/%s/%s OutOfSync\n", target.GetKind(), target.GetNamespace(), target.GetName())
		}
	}
	return nil
}
