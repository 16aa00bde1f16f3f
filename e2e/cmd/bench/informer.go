package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// daemonGCPercent is the daemon's GOGC for a large heap.
const daemonGCPercent = 50

// bareInformerCPU returns the processor time in which client-go alone lists all Secrets twice, and keeps their identities.
func (b *bench) bareInformerCPU() float64 {
	defer debug.SetGCPercent(debug.SetGCPercent(daemonGCPercent))
	runtime.GC()
	before := b.ownCPU()
	first := b.listIdentities()
	b.listIdentities()
	runtime.KeepAlive(first)
	return b.ownCPU() - before
}

func (b *bench) listIdentities() cache.Store {
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	informer := coreinformers.NewSecretInformer(b.cluster.Keyferry.Client, metav1.NamespaceAll, 0, nil)
	b.must(informer.SetTransform(func(item any) (any, error) {
		if s, isSecret := item.(*corev1.Secret); isSecret {
			return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, UID: s.UID, ResourceVersion: s.ResourceVersion}}, nil
		}
		return item, nil
	}))
	go informer.RunWithContext(ctx)
	cache.WaitFor(ctx, "", informer.HasSyncedChecker())
	b.must(ctx.Err())
	return informer.GetStore()
}

func (b *bench) ownCPU() float64 {
	var usage syscall.Rusage
	b.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
