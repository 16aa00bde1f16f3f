//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestPropagation(t *testing.T) {
	withAndWithoutAClusterRole(t, testPropagation)
}

func testPropagation(e *env) {
	e.start()
	e.play(map[string]func(*scene){
		"the target first, and the consent last and withdrawn": func(s *scene) {
			source, target := Secret(s.src+"/s", one), Secret(s.a+"/t", nil, pullFrom, s.src+"/s")
			s.Create(target)
			s.ExpectWarning(target, "SourceUnavailable")
			s.Create(source)
			s.Annotate(source, allowPull, s.teams)
			filled := s.ExpectData(target, one)
			s.ExpectEvent(target, "Normal PropagatedDataFrom")
			s.ExpectEvent(source, "Normal PropagatedDataTo")
			s.Edit(source, func(o *Object) { o.Data, o.Annotations = two, nil })
			s.barrier()
			s.ExpectUnchanged(filled)
		},
		"a placeholder applied twice": func(s *scene) {
			source := Secret(s.src+"/s", Map{"tls.crt": "c", "tls.key": canary}, allowPull, "*").Typed(corev1.SecretTypeTLS)
			s.Create(source)
			for range 2 {
				output := s.pipe(fmt.Sprintf(`---
{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, data: {tls.crt: "", tls.key: ""},
 metadata: {name: s, namespace: %s, annotations: {%s: %s}}}`, s.a, pullFrom, source.Path()), "apply", "-f", "-")
				Lacks(s.T, output, "unchanged")
				s.ExpectData(source.In(s.a), source.Data)
			}
		},
		"a target that is applied server-side": func(s *scene) {
			source := ConfigMap(s.src+"/s", one, allowPull, "*")
			s.Create(source)
			for _, own := range []string{"first", "second"} {
				s.pipe(fmt.Sprintf(`---
{apiVersion: v1, kind: ConfigMap, data: {own: %s}, metadata: {name: s, namespace: %s, annotations: {%s: %s}}}`,
					own, s.a, pullFrom, source.Path()), "apply", "--server-side", "--field-manager=helm", "-f", "-")
				s.ExpectData(source.In(s.a), Map{"k": one["k"], "own": own})
			}
			Equal(s.T, "writes", strings.Count(strings.Join(s.writes(), "\n"), s.a+"/s"), 1)
		},
		"crossplane, and what the server would reject": func(s *scene) {
			source := Secret(s.src+"/s", one, "to.propagate.crossplane.io/1", s.a+"/t", "to.propagate.crossplane.io/2", s.b+"/t", allowPull, "*")
			from := []string{"from.propagate.crossplane.io/namespace", s.src, "from.propagate.crossplane.io/name", "s"}
			fits, typed := Secret(s.a+"/t", Map{"extra": "goes"}, from...), Secret(s.b+"/t", Map{"username": "u"}, from...).Typed(corev1.SecretTypeBasicAuth)
			immutable := Secret(s.b+"/immutable", nil, pullFrom, source.Path())
			immutable.Immutable = true
			s.Create(source, fits, typed, immutable)
			s.ExpectData(fits, one)
			s.ExpectWarning(typed, "TypeMismatch")
			s.ExpectWarning(immutable, "ImmutableTarget")
			Lacks(s.T, strings.Join(s.writes(), "\n"), s.b)
		},
	})
	e.expectSilentRestart()
}
