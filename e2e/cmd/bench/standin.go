package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// standIn takes the place of an API server for more copies than a real one holds on a small machine. It streams lists, and takes no write.
type standIn struct {
	*bench
	namespaces int
	// sources and copies are as a real API server has made them. A copy is the model for all those of its source.
	sources, copies []*corev1.Secret
	// expire ends the watch of Secrets with the error that makes an informer list again.
	expire              chan struct{}
	secretLists, writes atomic.Int32
}

// copiesFromStandIn measures a start and a second list. The budget is in MiB, and is also the daemon's GOMEMLIMIT, as a Deployment with that memory limit sets it.
func (b *bench) copiesFromStandIn(namespaces int, budget float64) {
	b.newCluster(0)
	s := &standIn{bench: b, namespaces: namespaces, copies: b.modelCopies(), expire: make(chan struct{})}
	sources, err := b.cluster.Admin.Client.CoreV1().Secrets("source").List(b.ctx, metav1.ListOptions{})
	b.must(err)
	for i := range sources.Items {
		s.sources = append(s.sources, &sources.Items[i])
	}
	server := httptest.NewServer(s)
	defer server.Close()
	defer server.CloseClientConnections()
	b.cluster.Keyferry, err = b.cluster.KeyferryThrough(server.URL, nil)
	b.must(err)

	b.daemon, err = b.cluster.Keyferry.WithEnv(fmt.Sprint("GOMEMLIMIT=", budget, "MiB")).WithFlags(cluster.SingleTeam).SpawnDaemon()
	b.must(err)
	copies := sourceCount * namespaces
	s.awaitList(1)
	b.awaitPlans(copies)
	s.expire <- struct{}{}
	s.awaitList(2)
	seconds := b.daemonCPU()
	workload := fmt.Sprintf("%d copies from a stand-in, over a start and a second list", copies)
	b.report(workload, b.stopDaemon(), budget, " MiB", fmt.Sprintf("peak RSS; %.0f s of processor time", seconds))
	b.report("The same: writes", float64(s.writes.Load()), 0, "", "")
}

// awaitList returns when the daemon has taken in that many lists of Secrets.
func (s *standIn) awaitList(n int32) {
	s.must(s.daemon.Await(s.ctx, patience, func() error {
		return cmp.Or(fixture.Differ("lists of Secrets", s.secretLists.Load(), n), s.daemon.Probe(s.ctx, "/readyz"))
	}))
	// The informer puts a list into its store in one step, which readiness does not wait for.
	for before := -1.0; ; time.Sleep(time.Second) {
		seconds, err := s.daemon.CPUSeconds()
		s.must(err)
		if seconds-before < 0.1 {
			return
		}
		before = seconds
	}
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var example cluster.Stored
	objects := func(func(cluster.Stored) bool) {}
	switch r.URL.Path {
	case "/api/v1/secrets":
		example, objects = &corev1.Secret{}, s.allSecrets
	case "/api/v1/namespaces":
		example, objects = &corev1.Namespace{}, s.allNamespaces
	case "/api/v1/configmaps":
		example = &corev1.ConfigMap{}
	}
	if r.Method != http.MethodGet {
		s.writes.Add(1)
	}
	if example == nil || !r.URL.Query().Has("watch") {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	isList := r.URL.Query().Has("sendInitialEvents")
	if isList {
		s.streamList(w, objects, example)
	}
	w.(http.Flusher).Flush()
	var expire chan struct{}
	if _, isOfSecrets := example.(*corev1.Secret); isOfSecrets && isList {
		s.secretLists.Add(1)
		expire = s.expire
	}
	select {
	case <-r.Context().Done():
	case <-expire:
		s.send(w, watch.Error, &apierrors.NewResourceExpired("too old").ErrStatus)
	}
}

func (s *standIn) streamList(w io.Writer, objects iter.Seq[cluster.Stored], bookmark cluster.Stored) {
	buffered, version := bufio.NewWriterSize(w, 256*kib), 0
	for o := range objects {
		version++
		o.SetResourceVersion(strconv.Itoa(version))
		o.SetUID(types.UID(fmt.Sprintf("%036d", version)))
		s.send(buffered, watch.Added, o)
	}
	bookmark.SetResourceVersion(strconv.Itoa(version + 1))
	bookmark.SetAnnotations(fixture.Map{metav1.InitialEventsAnnotationKey: "true"})
	s.send(buffered, watch.Bookmark, bookmark)
	_ = buffered.Flush() // A daemon that has gone fails the workload elsewhere.
}

// send writes one frame of a watch.
func (s *standIn) send(w io.Writer, eventType watch.EventType, o runtime.Object) {
	encoded, err := runtime.Encode(protobufEncoder, o)
	s.must(err)
	frame, err := (&metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: encoded}}).Marshal()
	s.must(err)
	_, _ = w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(frame))))
	_, _ = w.Write(frame)
}

func (s *standIn) allNamespaces(yield func(cluster.Stored) bool) {
	yield(activeNamespace("source"))
	for i := range s.namespaces {
		yield(activeNamespace(target(i)))
	}
}

func (s *standIn) allSecrets(yield func(cluster.Stored) bool) {
	for _, source := range s.sources {
		yield(source)
	}
	for i := range sourceCount * s.namespaces {
		yield(nthCopy(s.copies, i))
	}
}
