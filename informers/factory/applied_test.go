package factory

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestOnlyAManagerOfNothingElseTellsWhenAFieldChanged(t *testing.T) {
	for fields, tells := range map[string]bool{
		`{"f:spec":{"f:template":{"f:metadata":{}}}}`:  true,
		`{"f:spec":{".":{},"f:template":{}}}`:          true,
		`{"f:spec":{"f:replicas":{},"f:template":{}}}`: false,
		`{"f:metadata":{},"f:spec":{"f:template":{}}}`: false,
		`{"f:spec":{"f:replicas":{}}}`:                 false,
		`{"f:spec":[]}`:                                false,
		``:                                             false,
	} {
		meta := &metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Time: new(metav1.Unix(1e9, 0)), FieldsV1: metav1.NewFieldsV1(fields)}}}
		fixture.Equal(t, fields, !LastChangeUnder(meta, "spec", "template").IsZero(), tells)
	}
}
