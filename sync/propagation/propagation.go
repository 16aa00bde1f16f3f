// Package propagation fills a Secret or ConfigMap that asks for the data of others, if those consent, and builds keys from what it then has.
package propagation

import (
	"context"
	"time"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/generated"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "propagation"

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, _ *config.Config) plan.NewController {
	objects, finder := caches.Objects(), generated.FinderOf(caches)
	recall := func(ctx context.Context, target *informers.Loaded, _ []sources.Input) (recalled fill.Recalled, err error) {
		if len(target.Rules.Parts().Generated) == 0 {
			return recalled, nil
		}
		stage, err := sources.StageOf(ctx, objects, target)
		if err == nil {
			recalled.Generated, err = finder.StateOf(ctx, target, stage, time.Now())
		}
		return recalled, err
	}
	filler := fill.New(caches, w, fill.Config{Producers: []fill.Producer{pull, generator, templated, keystore}, Recall: recall, ReportsConsents: true})
	return func() plan.Controller { return filler }
}
