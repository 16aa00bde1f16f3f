package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

var protobufEncoder = scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)

// yardstick is a client whose writes the daemon's time is compared with.
type yardstick struct {
	name     string
	clientOf func(*bench) secretWriter
	// isGoal says that a ratio over the limit is reported, and does not fail the benchmark.
	isGoal bool
}

type secretWriter interface {
	create(*corev1.Secret) error
	update(*corev1.Secret) error
}

// On two cores, the servers' extra work for the daemon, such as its watch, takes most of the 15% by which a copy may
// be slower than the bare client's. So that limit is a goal, and it is a budget against a client that is written in the usual way.
var (
	bareYardstick     = yardstick{"the bare client", func(b *bench) secretWriter { return b.newBareClient() }, true}
	clientGoYardstick = yardstick{"client-go", func(b *bench) secretWriter { return clientGoWriter{b.ctx, b.cluster.Keyferry.Client.CoreV1()} }, false}
)

// clientGoWriter has client-go's defaults, but for the limit on the rate of requests.
type clientGoWriter struct {
	ctx  context.Context
	core typedcorev1.CoreV1Interface
}

func (w clientGoWriter) create(secret *corev1.Secret) error {
	_, err := w.core.Secrets(secret.Namespace).Create(w.ctx, secret, metav1.CreateOptions{})
	return err
}

func (w clientGoWriter) update(secret *corev1.Secret) error {
	_, err := w.core.Secrets(secret.Namespace).Update(w.ctx, secret, metav1.UpdateOptions{})
	return err
}

// bareClient is the fastest writer that we know how to make, and the floor for the daemon's times. It sends protobuf over HTTP/1.1 on
// connections that stay open, asks for metadata alone in answer, decodes nothing, and puts no precondition on an update.
type bareClient struct {
	ctx         context.Context
	host, token string
	client      *http.Client
}

func (b *bench) newBareClient() bareClient {
	access := b.cluster.Keyferry
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(access.Config.CAData)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: mostWriters, WriteBufferSize: 16 * kib, DisableCompression: true}
	return bareClient{b.ctx, access.Config.Host, access.Config.BearerToken, &http.Client{Transport: transport}}
}

func (c bareClient) create(secret *corev1.Secret) error {
	return c.write(http.MethodPost, "/api/v1/namespaces/"+secret.Namespace+"/secrets", secret)
}

func (c bareClient) update(secret *corev1.Secret) error {
	return c.put("secrets", secret)
}

func (c bareClient) put(resource string, o cluster.Stored) error {
	return c.write(http.MethodPut, "/api/v1/namespaces/"+o.GetNamespace()+"/"+resource+"/"+o.GetName(), o)
}

func (c bareClient) write(method, path string, o cluster.Stored) error {
	body, err := runtime.Encode(protobufEncoder, o)
	if err != nil {
		return err
	}
	return c.send(method, path, runtime.ContentTypeProtobuf, body)
}

func (c bareClient) send(method, path, contentType string, body []byte) error {
	request, err := http.NewRequestWithContext(c.ctx, method, c.host+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + c.token}, "Content-Type": {contentType},
		"Accept": {runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"},
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
