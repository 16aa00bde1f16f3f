package manifest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

const (
	to        = "keyferry.io/replicate-to"
	ownsTo    = `{"f:data":{"f:k":{}},"f:metadata":{"f:annotations":{"f:keyferry.io/replicate-to":{}}}}`
	withoutTo = secretHeader + "data: {k: MQ==}\n"
)

func managed(operation metav1.ManagedFieldsOperationType, manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, APIVersion: "v1", FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields)}
}

func pushed(entries ...metav1.ManagedFieldsEntry) fixture.Object {
	o := fixture.Secret("a/s", fixture.Map{"k": "1"}, to, "team-*").Typed(corev1.SecretTypeOpaque)
	o.UID, o.ManagedFields = "uid", entries
	return o
}

func storedRelease(t *testing.T, manifest string) runtime.Object {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	fixture.Equal(t, "errors", []error{json.NewEncoder(writer).Encode(fixture.Map{"manifest": manifest}), writer.Close()}, []error{nil, nil})
	return fixture.Secret("a/sh.helm.release.v1.app.v1", fixture.Map{"release": base64.StdEncoding.EncodeToString(zipped.Bytes())}).
		Labelled("owner", "helm", "status", "deployed", "name", "app").AsSecret()
}

// The real tools are compared in e2e. These are the cases that they cannot be made to show.
func TestWhoAppliesDecidesWhatIsRemoved(t *testing.T) {
	const apply, update = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
	editedBesideFlux := pushed(managed(apply, "kustomize-controller", `{"f:data":{"f:k":{}}}`), managed(update, "kubectl-annotate", ownsTo))
	released := pushed(managed(update, "helm", ownsTo)).Annotated("meta.helm.sh/release-name", "app", "meta.helm.sh/release-namespace", "a")
	const (
		certificate = "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: c}, spec: {secretName: s}}"
		external    = "{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {name: s}, spec: {}}"
		sealed      = "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: s}, spec: {}}"
		chart       = secretHeader + "  annotations: {" + to + ": team-*}\ndata: {k: MQ==}\n"
	)
	for name, test := range map[string]struct {
		file    string
		live    fixture.Object
		release string
		// want is the annotation afterwards, and the reasons of the notes.
		want string
	}{
		"nobody has applied it":          {withoutTo, pushed(managed(update, "kubectl-create", ownsTo)), "", "team-* []"},
		"Argo CD on the server's side":   {withoutTo, pushed(managed(apply, "argocd-controller", ownsTo)), "", " []"},
		"another manager owns it too":    {withoutTo, pushed(managed(apply, "argocd-controller", ownsTo), managed(update, "script", ownsTo)), "", "team-* []"},
		"Flux after kubectl":             {withoutTo, editedBesideFlux, "", " []"},
		"Flux that is told to merge":     {withoutTo, editedBesideFlux.Labelled("kustomize.toolkit.fluxcd.io/ssa", "merge"), "", "team-* []"},
		"two who would differ":           {withoutTo, pushed(managed(apply, "one", ownsTo), managed(apply, "two", `{"f:data":{"f:k":{}}}`)), "", "team-* [UnknownMerge]"},
		"one who has no field in common": {secretHeader, pushed(managed(apply, "one", ownsTo)), "", "team-* [UnknownMerge]"},
		"Helm 3":                         {withoutTo, released, chart, " []"},
		"Helm 3 with another store":      {withoutTo, released, "", "team-* [UnknownMerge]"},
		"a source has left the chart":    {"# Source: a\n" + chart, released, chart + "---\n{apiVersion: v1, kind: Secret, metadata: {name: gone, annotations: {" + to + ": b}}}", "team-* [LeftOutOfRelease]"},
		"a Certificate had written it":   {certificate, pushed(managed(apply, "cert-manager-certificates-issuing", ownsTo)), "", " []"},
		"a person had, beside that":      {certificate, pushed(managed(update, "kubectl-annotate", ownsTo)), "", "team-* []"},
		"an ExternalSecret had":          {external, pushed(managed(update, "externalsecrets.external-secrets.io/s", ownsTo)), "", " []"},
		"a SealedSecret replaces all":    {sealed, pushed(), "", " []"},
		"SOPS":                           {secretHeader + "  annotations: {" + to + ": b}\nstringData: {k: 'ENC[AES256_GCM,data:x]'}\nsops: {version: 3.9.0}", pushed(), "", "b [UnknownData]"},
	} {
		t.Run(name, func(t *testing.T) {
			live := []runtime.Object{test.live.AsSecret()}
			if test.release != "" {
				live = append(live, storedRelease(t, test.release))
			}
			result, err := layOver(t, test.file, live...)
			fixture.Equal(t, "error", err, nil)
			var reasons []string
			for _, note := range result.Notes {
				reasons = append(reasons, string(note.Reason))
			}
			got := fixture.FromSecret(result.Objects[0].Raw.(*corev1.Secret))
			fixture.Equal(t, "annotation and notes", fmt.Sprint(got.Annotations[to], " ", reasons), test.want)
			fixture.Equal(t, "value", got.Data["k"], "1")
		})
	}
}

func TestMissingNamespaceIsCreatedAndAVariableIsNotGuessed(t *testing.T) {
	result, err := layOver(t, secretHeader+"  namespace: b\n---\n{apiVersion: v1, kind: Secret, metadata: {name: '${APP}'}}")
	fixture.Equal(t, "error", err, nil)
	fixture.Equal(t, "objects", fmt.Sprint(result.Objects[0].Ref, result.Objects[1].Ref, " ", result.Objects[1].Change, " ", result.Ignored), "Secret b/s Namespace b created 1")
	fixture.Contains(t, result.Notes[0].Err().Error(), "stdin:7: the Secret is not previewed", "${NAME}")
}
