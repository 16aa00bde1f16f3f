package manifest

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// Declared is an object as a file has it.
type Declared struct {
	document
	// Kind is the one in the file.
	Kind object.Kind
	// Ref is the object that gets the Metadata, which for a Certificate is its Secret. It has no namespace if the file names none.
	Ref      object.Ref
	Metadata Metadata
	// Elsewhere has the other metadata in the document, such as a pod template's.
	Elsewhere []Metadata
	// IsRead is false for a kind of Kubernetes' own that keyferry does not read.
	IsRead bool

	// The fields below are for a Secret or ConfigMap.
	Type corev1.SecretType
	// Keys is nil unless the file tells all that the object has of its own.
	Keys []string
	// LosesOtherKeys says that the controller which makes the Secret removes every key that it has not written.
	LosesOtherKeys bool
	// IsInDoubt says that kustomize or Flux changes the object in a way that the files do not tell. IsSubstituted says that it passes through Flux's postBuild.
	IsInDoubt, IsSubstituted bool
	// maker is nil unless another controller makes the Secret.
	maker *maker
}

// HasName reports whether the file tells which object this is. A namespace may still be missing.
func (d *Declared) HasName() bool {
	return match.Objects.Check(d.Ref.Name) == nil && (d.Ref.Namespace == "" || match.Namespaces.Check(d.Ref.Namespace) == nil)
}

// Equal reports whether the two differ only in their place and layout.
func (d *Declared) Equal(other *Declared) bool {
	return slices.Equal(d.json, other.json)
}

// At returns the line of the field at that path, or of the nearest one above it.
func (d *Declared) At(path ...string) Location {
	return d.at(path...)
}

type header struct {
	APIVersion string
	Kind       object.Kind
}

func (h header) group() string {
	return schema.FromAPIVersionAndKind(h.APIVersion, "").Group
}

// isBuiltIn is true of Kubernetes' own kinds, whose annotations no controller passes on to a Secret or workload.
func (h header) isBuiltIn() bool {
	group := h.group()
	return h.APIVersion == "v1" || slices.Contains([]string{"apps", "batch", "policy", "autoscaling"}, group) || strings.HasSuffix(group, ".k8s.io")
}

// add takes the kind from defaults if the document has none, as the items of a SecretList do not.
func (t *parsedText) add(d document, defaults header) {
	if string(d.json) == "null" {
		return
	}
	whole, h := fieldsOf(d.json), defaults
	if whole.has("apiVersion") || whole.has("kind") {
		h = header{cmp.Or(whole.text("apiVersion"), defaults.APIVersion), object.Kind(whole.text("kind"))}
	}
	isNamed := whole.has("metadata", "name")
	switch itemKind, isList := strings.CutSuffix(string(h.Kind), "List"); {
	case isEncrypted(h.APIVersion) || whole.has("$patch"):
		// SOPS has encrypted every field, or it is an instruction to kustomize.
	case whole.text("metadata", annotationsField, "config.kubernetes.io/local-config") == "true":
		// kustomize reads it, and does not put it out.
		t.hasManifest = true
		t.All++
	case h.APIVersion == "" || h.Kind == "":
		t.addLoose(d, whole)
		t.hasManifest = t.hasManifest || isNamed && h != header{}
		t.Findings = append(t.Findings, d.at().invalid("this is not a Kubernetes object, which needs apiVersion and kind"))
	case isList && whole.has("items"):
		t.hasManifest = true
		t.addItems(d, header{h.APIVersion, object.Kind(itemKind)})
	default:
		t.hasManifest = t.hasManifest || whole.has("metadata")
		t.All++
		if t.isPatch {
			dropNulls(whole)
		}
		switch declared, broken := declare(d, h, whole); {
		case broken != nil:
			t.Findings = append(t.Findings, broken)
		case declared != nil:
			t.Objects = append(t.Objects, declared)
			if h.Kind == object.ConfigMap {
				t.addLoose(d, fields{"data": map[string]any{"values.yaml": whole.text("data", "values.yaml")}})
			}
		case !h.isBuiltIn():
			t.addLoose(d, whole)
			t.addFlux(d, h, whole)
		}
	}
}

func (t *parsedText) addItems(d document, defaults header) {
	var list struct {
		Items []json.RawMessage `json:"items"`
	}
	if utiljson.Unmarshal(d.json, &list) != nil {
		t.Findings = append(t.Findings, d.at("items").invalid("this field takes a list of objects"))
	}
	for i, item := range list.Items {
		// A list inside a list would be parsed once for each level.
		if inner := fieldsOf(item); inner.has("items") && strings.HasSuffix(inner.text("kind"), "List") {
			t.Findings = append(t.Findings, d.item(i).at().invalid("a list cannot hold another list; move its items up"))
			continue
		}
		t.add(document{item, d.item(i)}, defaults)
	}
}

// podTemplates has the paths of the metadata that a kind hands down to its Jobs and Pods.
var podTemplates = [][]string{{"spec", "template", "metadata"}, {"spec", "jobTemplate", "metadata"}, {"spec", "jobTemplate", "spec", "template", "metadata"}}

// declare returns neither for a kind of another project, whose controller may well pass its annotations on.
func declare(text document, h header, whole fields) (*Declared, *Finding) {
	if broken := checkKind(text, h); broken != nil {
		return nil, broken
	}
	d := &Declared{document: text, Kind: h.Kind, Ref: object.Ref{Kind: h.Kind, Namespace: whole.text("metadata", "namespace"), Name: whole.text("metadata", "name")}}
	resource := h.Kind.Resource()
	d.IsRead = resource.Kind != "" && h.group() == resource.Group && (resource.Group != "" || h.APIVersion == "v1")
	if resource.IsClusterScoped {
		d.Ref.Namespace = ""
	}
	if m := makerOf(h); m != nil {
		return d, m.declare(d, whole)
	}
	// A controller has copied the metadata of an object with an owner from there.
	if !d.IsRead && (!h.isBuiltIn() || whole.has("metadata", "ownerReferences")) {
		return nil, nil
	}
	if d.IsRead && newRaw[h.Kind] != nil {
		if broken := d.readStrictly(whole); broken != nil {
			return nil, broken
		}
	}
	return d, d.readMetadata(whole, []string{"metadata"}, podTemplates...)
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// checkKind keeps a mistyped kind from passing as one that keyferry does not read.
func checkKind(d document, h header) *Finding {
	if !kindName.MatchString(string(h.Kind)) && !reference.MatchString(string(h.Kind)) {
		return d.at("kind").invalid("a kind has only ASCII letters and digits")
	}
	for _, r := range object.Resources {
		isNear := match.WithinEdits(strings.ToLower(string(h.Kind)), strings.ToLower(string(r.Kind)), 1)
		// Another project's group has a dot in its name.
		hasWrongVersion := r.Group == "" && h.APIVersion != "v1" && !strings.Contains(h.APIVersion, ".")
		if isNear && (h.Kind != r.Kind && h.group() == r.Group || hasWrongVersion) {
			return d.at("kind").invalid("the API server knows no such kind; did you mean apiVersion: %s and kind: %s?", r.API().GroupVersion(), r.Kind)
		}
	}
	return nil
}

// dropNulls is for a patch, in which null removes a field.
func dropNulls(f fields) {
	for name, value := range f {
		if value == nil {
			delete(f, name)
		}
		dropNulls(f.under(name))
	}
}
