package main

import (
	"context"
	"flag"
	"log"
	"os"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/internal/heap"
)

// bareInformerCommand has the benchmark's own binary call runBareInformer.
const bareInformerCommand = "bare-informer"

// bareInformerCPU returns the processor time of runBareInformer.
func (b *bench) bareInformerCPU() float64 {
	self, err := os.Executable()
	b.must(err)
	informer, err := b.cluster.Keyferry.WithBinary(self).WithFlags().SpawnCommand(bareInformerCommand)
	b.must(err)
	if informer.Wait() != 0 {
		b.fail("the bare informer has failed: " + informer.Output(0))
	}
	return informer.TotalCPUSeconds()
}

// runBareInformer is the least that client-go can do over a start and a second list. It keeps
// only the identities of the Secrets, and collects its garbage as the daemon does.
func runBareInformer(args []string) {
	heap.Tune()
	flags := flag.NewFlagSet(bareInformerCommand, flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "")
	exitOn(flags.Parse(args))
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	exitOn(err)
	client := kubernetes.NewForConfigOrDie(config)
	first := listIdentities(client)
	listIdentities(client)
	runtime.KeepAlive(first)
}

func listIdentities(client kubernetes.Interface) cache.Store {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	informer := coreinformers.NewSecretInformer(client, metav1.NamespaceAll, 0, nil)
	exitOn(informer.SetTransform(func(item any) (any, error) {
		if s, isSecret := item.(*corev1.Secret); isSecret {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, UID: s.UID, ResourceVersion: s.ResourceVersion}}, nil
		}
		return item, nil
	}))
	go informer.RunWithContext(ctx)
	cache.WaitFor(ctx, "", informer.HasSyncedChecker())
	return informer.GetStore()
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
