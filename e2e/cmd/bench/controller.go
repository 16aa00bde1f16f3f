package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	kubeworkqueue "k8s.io/client-go/util/workqueue"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	// bareControllerCommand has the benchmark's own binary run as a bareController.
	bareControllerCommand = "bare-controller"
	bareControllerIsReady = "ready"
)

// bareController is the least that an informer and a workqueue can do to copy one Secret. It checks no
// consent and no ownership, and has no log and no metrics. Its time is the floor for any controller of keyferry's shape.
type bareController struct {
	client     kubernetes.Interface
	secrets    corelisters.SecretLister
	namespaces *kubeworkqueue.Typed[string]
}

// runBareController runs until the process is killed. Any error ends it.
func runBareController(args []string) {
	flags := flag.NewFlagSet(bareControllerCommand, flag.ExitOnError)
	kubeconfig, targets := flags.String("kubeconfig", "", ""), flags.Int("targets", 0, "")
	exitOn(flags.Parse(args))
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	exitOn(err)
	config.QPS = -1

	ctx, client := context.Background(), kubernetes.NewForConfigOrDie(config)
	informer := coreinformers.NewSecretInformer(client, metav1.NamespaceAll, 0, nil)
	c := bareController{client, corelisters.NewSecretLister(informer.GetIndexer()), kubeworkqueue.NewTyped[string]()}
	changed := func(item any) { c.enqueue(item.(*corev1.Secret), *targets) }
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, item any) { changed(item) }})
	exitOn(err)
	for range daemonWorkers {
		go c.work(ctx)
	}
	go informer.RunWithContext(ctx)
	cache.WaitFor(ctx, "", informer.HasSyncedChecker())
	fmt.Println(bareControllerIsReady)
	select {}
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (c bareController) enqueue(changed *corev1.Secret, targets int) {
	if changed.Namespace != "source" {
		c.namespaces.Add(changed.Namespace)
		return
	}
	for i := range targets {
		c.namespaces.Add(target(i))
	}
}

func (c bareController) work(ctx context.Context) {
	for {
		namespace, _ := c.namespaces.Get()
		exitOn(c.sync(ctx, namespace))
		c.namespaces.Done(namespace)
	}
}

func (c bareController) sync(ctx context.Context, namespace string) error {
	source, err := c.secrets.Secrets("source").Get(wideName)
	if err != nil {
		return err
	}
	replica, err := c.secrets.Secrets(namespace).Get(wideName)
	switch {
	case apierrors.IsNotFound(err):
		replica = withMarks(fixture.Secret(namespace+"/"+wideName, nil)).AsSecret()
		replica.Data = source.Data
		_, err = c.client.CoreV1().Secrets(namespace).Create(ctx, replica, metav1.CreateOptions{})
	case !reflect.DeepEqual(replica.Data, source.Data):
		replica = &corev1.Secret{ObjectMeta: replica.ObjectMeta, Type: replica.Type, Data: source.Data}
		replica.ManagedFields = nil
		_, err = c.client.CoreV1().Secrets(namespace).Update(ctx, replica, metav1.UpdateOptions{})
	}
	return err
}
