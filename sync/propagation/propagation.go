// Package propagation fills a Secret or ConfigMap that asks for the data of others, if those consent, and builds keys from what it then has.
package propagation

import (
	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/fill"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	"github.com/keyferry/keyferry/internal/sources"
	"github.com/keyferry/keyferry/internal/writer"
)

// Queue is the function's name.
const Queue = "propagation"

// New returns the sync function.
func New(caches *informers.Caches, w writer.Writer, _ *config.Config) plan.NewController {
	graph := sources.GraphOf(caches)
	copies := sources.Copies(graph.Objects.Cache)
	return fill.New(caches, w, fill.Config{
		Producers: []fill.Producer{pull, generator, templated, keystore}, ReportsConsents: true,
		Memory: &history{graph: graph, copies: copies, marked: map[object.Ref]markedKeys{}},
	})
}
