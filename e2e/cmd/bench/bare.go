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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
)

var protobufEncoder = scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)

// bareClient is the fastest writer that we know how to make, and the floor for the daemon's times. It sends protobuf over HTTP/1.1 on
// connections that stay open, asks for metadata alone in answer, decodes nothing, and puts no precondition on an update.
type bareClient struct {
	ctx         context.Context
	host, token string
	client      *http.Client
}

func (b *bench) bareClientOf(access cluster.Access) bareClient {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(access.Config.CAData)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: mostWriters, WriteBufferSize: 16 * kib, DisableCompression: true}
	return bareClient{b.ctx, access.Config.Host, access.Config.BearerToken, &http.Client{Transport: transport}}
}

func (c bareClient) create(resource string, o cluster.Stored) error {
	return c.write(http.MethodPost, "/api/v1/namespaces/"+o.GetNamespace()+"/"+resource, o)
}

func (c bareClient) update(resource string, o cluster.Stored) error {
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
