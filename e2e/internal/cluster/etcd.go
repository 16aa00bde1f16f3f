package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// maxOperations is etcd's limit for one transaction.
const maxOperations = 128

func (c *Cluster) startEtcd() (err error) {
	c.etcd, err = c.spawnEtcd("etcd", c.etcdAddress, c.peerAddress)
	return err
}

func (c *Cluster) spawnEtcd(directory, address, peerAddress string) (*Process, error) {
	return c.spawnServer("etcd", "--data-dir="+c.file(directory), "--unsafe-no-fsync", "--log-level=error",
		"--quota-backend-bytes=8000000000", "--listen-client-urls="+address, "--advertise-client-urls="+address,
		"--listen-peer-urls="+peerAddress, "--initial-advertise-peer-urls="+peerAddress, "--initial-cluster=default="+peerAddress)
}

// BackUpEtcd copies etcd's data for RestoreEtcd.
func (c *Cluster) BackUpEtcd() error {
	if err := c.etcd.Pause(); err != nil {
		return err
	}
	return errors.Join(os.CopyFS(c.file("backup"), os.DirFS(c.file("etcd"))), c.etcd.Resume())
}

// RestoreEtcd starts the control plane anew from the backup, so that its revisions go back.
func (c *Cluster) RestoreEtcd(ctx context.Context) error {
	c.StopAPIServer()
	c.etcd.Kill()
	if err := errors.Join(os.RemoveAll(c.file("etcd")), os.Rename(c.file("backup"), c.file("etcd")), c.startEtcd()); err != nil {
		return err
	}
	return c.RestartAPIServer(ctx)
}

// Stored is an object of the core API group.
type Stored interface {
	metav1.Object
	runtime.Object
}

// The messages of etcd's JSON gateway.
type (
	transaction struct {
		Success []operation `json:"success"`
	}
	operation struct {
		Put    *keyValue `json:"requestPut,omitempty"`
		Delete *keyRange `json:"requestDeleteRange,omitempty"`
	}
	keyValue struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	rangeResponse struct {
		Items []keyValue `json:"kvs"`
	}
	keyRange struct {
		Key []byte `json:"key"`
		End []byte `json:"range_end,omitempty"`
	}
)

// Seed puts n objects straight into etcd, which is far quicker than the API. Nothing defaults or validates them.
func (c *Cluster) Seed(ctx context.Context, resource string, n int, object func(i int) Stored) error {
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	for first := 0; first < n; first += maxOperations {
		var puts []operation
		for i := first; i < min(n, first+maxOperations); i++ {
			o := object(i)
			o.SetUID(uuid.NewUUID())
			o.SetCreationTimestamp(metav1.Now())
			o.SetResourceVersion("")
			value, err := runtime.Encode(encoder, o)
			if err != nil {
				return err
			}
			puts = append(puts, operation{Put: &keyValue{Key: []byte(path.Join("/registry", resource, o.GetNamespace(), o.GetName())), Value: value}})
		}
		if err := c.transact(ctx, puts...); err != nil {
			return err
		}
	}
	return nil
}

// Erase deletes straight from etcd the objects of a core resource in one namespace, or in all with "".
func (c *Cluster) Erase(ctx context.Context, resource, namespace string) error {
	directory := path.Join("/registry", resource, namespace)
	// "0" is the character after "/".
	return c.transact(ctx, operation{Delete: &keyRange{Key: []byte(directory + "/"), End: []byte(directory + "0")}})
}

func (c *Cluster) transact(ctx context.Context, operations ...operation) error {
	body, err := json.Marshal(transaction{operations})
	if err != nil {
		return err
	}
	_, err = send(ctx, http.MethodPost, c.etcdAddress+"/v3/kv/txn", bytes.NewReader(body))
	return err
}

// snapshot has what the API server has stored, by key.
type snapshot map[string]string

func (c *Cluster) takeSnapshot(ctx context.Context) (snapshot, error) {
	request, err := json.Marshal(keyRange{Key: []byte("/registry/"), End: []byte("/registry0")})
	if err != nil {
		return nil, err
	}
	answer, err := send(ctx, http.MethodPost, c.etcdAddress+"/v3/kv/range", bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	var response rangeResponse
	if err := json.Unmarshal([]byte(answer), &response); err != nil {
		return nil, err
	}
	stored := snapshot{}
	for _, item := range response.Items {
		stored[string(item.Key)] = string(item.Value)
	}
	return stored, nil
}
