package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/match"
)

// newHub returns nil unless the daemon is a spoke. It fails for a kubeconfig that cannot work, and does not need the hub to answer.
func (o *options) newHub(ownNamespace string) (*config.Hub, error) {
	if o.config.HubKubeconfig == "" {
		return nil, nil
	}
	if o.config.MirrorNamespace == ownNamespace {
		return nil, fmt.Errorf("--mirror-namespace must not be keyferry's own namespace, %s, where the hub could choose its keys", ownNamespace)
	}
	var lastText []byte
	var last *config.HubConnection
	connect := func() (*config.HubConnection, error) {
		text, err := os.ReadFile(o.config.HubKubeconfig)
		if err == nil && (last == nil || !bytes.Equal(text, lastText)) {
			last, err = o.connectToHub(text)
			lastText = text
		}
		if err != nil {
			return nil, fmt.Errorf("--hub-kubeconfig: %w", err)
		}
		return last, nil
	}
	_, err := connect()
	return &config.Hub{Version: o.Version, Connect: connect}, err
}

// connectToHub uses nothing but the file, so it never falls back on the pod's own identity.
func (o *options) connectToHub(text []byte) (*config.HubConnection, error) {
	file, err := clientcmd.Load(text)
	if err != nil {
		// The decoder's error can quote the token.
		return nil, errors.New("the file is no kubeconfig; check its YAML, and that each field which ends in -data is base64")
	}
	current := file.Contexts[file.CurrentContext]
	switch {
	case current == nil:
		return nil, errors.New("its current-context is not set, or names none of its contexts")
	case match.Namespaces.Check(current.Namespace) != nil:
		return nil, errors.New("its context must have the cluster's namespace on the hub")
	case file.Clusters[current.Cluster] == nil || file.AuthInfos[current.AuthInfo] == nil:
		return nil, errors.New("its context names a cluster or a user that it does not have")
	}
	file.Clusters[current.Cluster].LocationOfOrigin, file.AuthInfos[current.AuthInfo].LocationOfOrigin = o.config.HubKubeconfig, o.config.HubKubeconfig
	if err := clientcmd.ResolveLocalPaths(file); err != nil {
		return nil, err
	}
	connection, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	o.complete(connection)
	client, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	return &config.HubConnection{Client: client, Namespace: current.Namespace}, nil
}
