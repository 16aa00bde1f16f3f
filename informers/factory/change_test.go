package factory

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestHandlerGetsWhatIsCachedAndThenEachChangeUntilItsTermEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset()
		create := func(name string) {
			_, err := client.CoreV1().Secrets("a").Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			fixture.Equal(t, "error", err, nil)
			synctest.Wait()
		}
		noteIn := func(seen *[]string) func(Change[*Identity]) {
			return func(change Change[*Identity]) {
				*seen = append(*seen, fmt.Sprint(change.After.Name, " ", change.Initial))
			}
		}
		var observed, handled []string
		f := NewFactory(client, nil, nil)
		informers := Informers[*Identity]{object.Secret: Inform(f, secrets(client), slimSecret)}
		Observe(informers, noteIn(&observed))
		create("first")
		f.Start(t.Context())

		term, endTerm := context.WithCancel(t.Context())
		fixture.Equal(t, "error", OnChange(term, informers, noteIn(&handled)), nil)
		fixture.Equal(t, "what was handled when OnChange returned", handled, []string{"first true"})
		create("second")
		endTerm()
		synctest.Wait()
		create("third")
		fixture.Equal(t, "what was handled in the term", handled, []string{"first true", "second false"})
		fixture.Equal(t, "what was observed", observed, []string{"first true", "second false", "third false"})
	})
}
