// Package cabundles watches the objects that tell the API server whom to call, and which CAs
// to trust there: webhook configurations, CRDs and APIServices. It keeps no CRD's schema.
package cabundles

import (
	"encoding/base64"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keyferry/keyferry/informers/factory"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
)

// Target is one such object.
type Target struct {
	factory.Identity
	// Rules is nil for an object that keyferry has nothing to do with. The other fields are empty then.
	Rules  *annotations.CABundleRules
	Fields []Field
	// Obstacle says why the object can have no caBundle, and what to do. It is empty if it can.
	Obstacle string
}

// Field is a caBundle field.
type Field struct {
	// Pointer is its JSON pointer.
	Pointer string
	Bundle  object.Value
	// Applied has the fields beside it that another tool applies, and may have this one.
	Applied *factory.AppliedFields
}

// adapter is what differs between the kinds.
type adapter struct {
	pageSize int64
	fields   func(raw *unstructured.Unstructured) (fields []Field, obstacle string)
}

// crdPageSize is small because a CRD can weigh a megabyte, and many times that once it is decoded.
const crdPageSize = 2

var adapters = map[object.Kind]adapter{
	object.ValidatingWebhookConfiguration: {factory.PageSize, webhookFields},
	object.MutatingWebhookConfiguration:   {factory.PageSize, webhookFields},
	object.CustomResourceDefinition:       {crdPageSize, conversionFields},
	object.APIService:                     {factory.PageSize, apiServiceFields},
}

// Resource is the API that the object belongs to.
func (e *Target) Resource() schema.GroupVersionResource {
	return e.Ref().Kind.Resource().API()
}

// Watch returns the cache of all four kinds.
func Watch(f *factory.Factory, parser annotations.Parser) factory.Informers[*Target] {
	informers := factory.Informers[*Target]{}
	for kind, a := range adapters {
		api := kind.Resource().API()
		resource := factory.NewClusterResource(api.Resource, &unstructured.Unstructured{}, f.Dynamic.Resource(api), a.pageSize)
		informers[kind] = factory.Inform(f, resource, func(raw *unstructured.Unstructured) *Target {
			e := &Target{
				Identity: factory.Identify(api.GroupVersion(), kind, raw),
				Rules:    parser.ParseCABundle(kind, &metav1.ObjectMeta{Name: raw.GetName(), Annotations: raw.GetAnnotations()}),
			}
			if e.Rules != nil {
				e.Fields, e.Obstacle = a.fields(raw)
			}
			return e
		})
	}
	return informers
}

func webhookFields(raw *unstructured.Unstructured) ([]Field, string) {
	var fields []Field
	webhooks, _, _ := unstructured.NestedSlice(raw.Object, "webhooks")
	appliers := factory.AppliersOf(raw)
	for i, item := range webhooks {
		webhook, _ := item.(map[string]any) // The API's schema has checked the type.
		field := readField(webhook, fmt.Sprint("/webhooks/", i), "clientConfig", "caBundle")
		field.Applied = appliers.Under("webhooks", fmt.Sprintf(`{"name":%q}`, webhook["name"]), "clientConfig")
		fields = append(fields, field)
	}
	return fields, ""
}

func conversionFields(raw *unstructured.Unstructured) ([]Field, string) {
	if strategy, _, _ := unstructured.NestedString(raw.Object, "spec", "conversion", "strategy"); strategy != "Webhook" {
		return nil, "the CRD has no conversion webhook; add one, or remove the annotation"
	}
	return onlyField(raw, "spec", "conversion", "webhook", "clientConfig", "caBundle"), ""
}

func apiServiceFields(raw *unstructured.Unstructured) ([]Field, string) {
	if insecure, _, _ := unstructured.NestedBool(raw.Object, "spec", "insecureSkipTLSVerify"); insecure {
		return nil, "the API server refuses a caBundle beside insecureSkipTLSVerify; remove that field"
	}
	if service, _, _ := unstructured.NestedString(raw.Object, "spec", "service", "name"); service == "" {
		return nil, "the API server refuses a caBundle on an APIService without spec.service; remove the annotation"
	}
	return onlyField(raw, "spec", "caBundle"), ""
}

func onlyField(raw *unstructured.Unstructured, path ...string) []Field {
	field := readField(raw.Object, "", path...)
	field.Applied = factory.AppliersOf(raw).Under(path[:len(path)-1]...)
	return []Field{field}
}

// readField reads the field at the path under parent, which is at that JSON pointer.
func readField(parent map[string]any, pointer string, path ...string) Field {
	encoded, _, _ := unstructured.NestedString(parent, path...)
	bundle, _ := base64.StdEncoding.DecodeString(encoded) // The API server has encoded it.
	return Field{Pointer: pointer + "/" + strings.Join(path, "/"), Bundle: object.NewValue(string(bundle))}
}
