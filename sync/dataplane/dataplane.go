// Package dataplane exports the sync function that keeps a Kong gateway's certificates in step with Secrets.
package dataplane

import (
	"time"

	"github.com/keyferry/keyferry/internal/model/match"
	"github.com/keyferry/keyferry/internal/queues/dataplane"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Queue is the function's name.
const Queue = dataplane.Queue

// Config is what the flags say about the gateway.
type Config struct {
	AdminURL, Tag     string
	TokenFile, CAFile string
	Namespaces        match.List
	IngressClass      string
	// DeletionDelay is how long an unwanted entity waits before it is deleted.
	DeletionDelay time.Duration
	// MaxDeletes is how many entities may be unwanted before they are all held. Zero is no limit.
	MaxDeletes int
}

// New returns the sync function, or says which flag is wrong.
func New(env kfsync.Env, config Config) (kfsync.Function, error) {
	return dataplane.New(env, dataplane.Config{
		AdminURL: config.AdminURL, Tag: config.Tag, TokenFile: config.TokenFile, CAFile: config.CAFile, Namespaces: config.Namespaces,
		IngressClass: config.IngressClass, DeletionDelay: config.DeletionDelay, MaxDeletes: config.MaxDeletes,
	})
}
