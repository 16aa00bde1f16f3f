// Package injection keeps a CA bundle in each Secret and ConfigMap that asks for one.
package injection

import (
	"context"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/trustbundle"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "injection"

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, _ *config.Config) plan.NewController {
	return fill.New(caches, w, fill.Config{
		Producers: []fill.Producer{caBundle},
		Memory:    overlapMemory{trustbundle.NewMemory()},
	})
}

// overlapMemory keeps the certificates that only the overlap still has in a bundle.
type overlapMemory struct {
	*trustbundle.Memory
}

func (m overlapMemory) Saw(target *informers.Loaded) {
	if injection := target.Rules.Injection(); injection != nil {
		m.Memory.Saw(target.Ref(), injection, target.Data[injection.Key])
	}
}

func (m overlapMemory) Recall(_ context.Context, target *informers.Loaded) (fill.Recalled, error) {
	key := target.Rules.Injection().Key
	return fill.Recalled{Data: object.Data{key: m.OrLast(target.Ref(), target.Data[key])}}, nil
}
