package manifest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelabels "k8s.io/apimachinery/pkg/labels"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// release names a Helm release.
type release struct {
	namespace, name string
}

func releaseOf(live Raw) (r release, isReleased bool) {
	r = release{live.GetAnnotations()["meta.helm.sh/release-namespace"], live.GetAnnotations()["meta.helm.sh/release-name"]}
	// Any tenant can write these, and the name goes into a selector.
	return r, match.Namespaces.Check(r.namespace) == nil && match.Objects.Check(r.name) == nil && len(r.name) <= maxReleaseName
}

const maxReleaseName = 53

// releases reads what Helm has stored, once for each release.
type releases struct {
	cluster Cluster
	mu      sync.Mutex
	// objects has nil for a release that is not in a Secret that can be read.
	objects map[release]map[object.Ref]*Declared
}

// applied returns the object as the release last had it, or nil if that is not known.
func (r *releases) applied(ctx context.Context, name release, ref object.Ref) (fields, error) {
	objects, err := r.read(ctx, name)
	if objects[ref] == nil {
		return nil, err
	}
	return fieldsOf(objects[ref].json), nil
}

func (r *releases) read(ctx context.Context, name release) (map[object.Ref]*Declared, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if objects, isRead := r.objects[name]; isRead || !r.cluster.Coverage.Lists(name.namespace) {
		return objects, nil
	}
	deployed := kubelabels.Set{"owner": "helm", "status": "deployed", "name": name.name}
	list, err := r.cluster.Client.CoreV1().Secrets(name.namespace).List(ctx, metav1.ListOptions{LabelSelector: deployed.String()})
	if err != nil {
		return nil, fmt.Errorf("cannot read the Helm release %s/%s: %w", name.namespace, name.name, err)
	}
	r.objects[name] = nil
	if len(list.Items) != 1 {
		return nil, nil
	}
	r.objects[name] = map[object.Ref]*Declared{}
	for _, d := range parseText(list.Items[0].Name, manifestIn(&list.Items[0]), false).Objects {
		if ref := d.refIn(name.namespace); d.maker == nil || r.objects[name][ref] == nil {
			r.objects[name][ref] = d
		}
	}
	return r.objects[name], nil
}

// manifestIn returns no text for a Secret that is not in Helm's format.
func manifestIn(secret *corev1.Secret) []byte {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	var stored struct {
		Manifest string `json:"manifest"`
	}
	if err != nil || json.NewDecoder(io.LimitReader(unzipped, maxFileSize)).Decode(&stored) != nil {
		return nil
	}
	return []byte(stored.Manifest)
}

// refIn returns the object's name if it is applied with that namespace as the default.
func (d *Declared) refIn(namespace string) object.Ref {
	ref := d.Ref
	if !ref.Kind.Resource().IsClusterScoped {
		ref.Namespace = cmp.Or(ref.Namespace, namespace)
	}
	return ref
}
