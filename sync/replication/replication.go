// Package replication exports the sync function that pushes copies of a Secret or ConfigMap to other namespaces.
package replication

import (
	"time"

	"github.com/keyferry/keyferry/internal/data/owned"
	"github.com/keyferry/keyferry/internal/model/dialect"
	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/model/object"
	"github.com/keyferry/keyferry/internal/queues/replication"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = replication.Queue

// Policy is what the flags say about pushing.
type Policy struct {
	Dialects            dialect.Set
	SourceNamespaces    match.List
	ProtectedNamespaces match.List
	DeletionDelay       time.Duration
	// MaxDeletes is how many unwanted copies a source may have before they are all held. Zero is no limit.
	MaxDeletes int
	// Reserved is a Secret that nothing is copied to or taken from. It is zero if there is none.
	Reserved object.Ref
}

// New returns the sync function.
func New(env kfsync.Env, policy Policy) kfsync.Function {
	if policy.Reserved != (object.Ref{}) {
		owned.Reserve(env.Caches, policy.Reserved)
	}
	return replication.New(env, replication.Policy{
		Dialects: policy.Dialects, SourceNamespaces: policy.SourceNamespaces, ProtectedNamespaces: policy.ProtectedNamespaces,
		DeletionDelay: policy.DeletionDelay, MaxDeletes: policy.MaxDeletes,
	})
}
