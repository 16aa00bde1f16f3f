package namespaced

import (
	"fmt"
	"maps"
	"slices"
)

// Coverage says which namespaces the caches have at one moment. It never changes, so two lookups
// saw the same namespaces if they saw the same *Coverage. A nil *Coverage is the whole cluster.
type Coverage struct {
	// listed has each namespace of --namespaces.
	listed map[string]state
}

// state is how far one listed namespace has come. The zero state has not answered yet.
type state struct {
	isKnown bool
	// isEntering says that the namespace has let keyferry in, and that its objects are on their way into the caches.
	isEntering bool
	// refused has the resources that keyferry may not read. It is kept until the namespace is known.
	refused []string
}

func (c *Coverage) with(namespace string, s state) *Coverage {
	next := &Coverage{listed: maps.Clone(c.listed)}
	next.listed[namespace] = s
	return next
}

// UnknownError says why the caches cannot tell what is in a namespace.
type UnknownError struct {
	Namespace string
	IsListed  bool
}

func (e UnknownError) Error() string {
	if e.IsListed {
		return fmt.Sprintf("namespace %s does not exist, or keyferry may not read it", e.Namespace)
	}
	return fmt.Sprintf("namespace %s is not in --namespaces", e.Namespace)
}

// Unknown returns an UnknownError unless the caches have all the objects of the namespace.
func (c *Coverage) Unknown(namespace string) error {
	if c == nil || c.listed[namespace].isKnown {
		return nil
	}
	return UnknownError{Namespace: namespace, IsListed: c.Lists(namespace)}
}

// IsWholeCluster reports whether keyferry runs without --namespaces.
func (c *Coverage) IsWholeCluster() bool {
	return c == nil
}

// Lists reports whether keyferry is meant to watch the namespace.
func (c *Coverage) Lists(namespace string) bool {
	if c == nil {
		return true
	}
	_, isListed := c.listed[namespace]
	return isListed
}

// Unreadable returns the listed namespaces that are unknown, in order.
func (c *Coverage) Unreadable() []string {
	if c == nil {
		return nil
	}
	var names []string
	for name, s := range c.listed {
		if !s.isKnown {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// IsEntering reports whether the namespace is about to be known. The handlers are already told of its objects.
func (c *Coverage) IsEntering(namespace string) bool {
	return c != nil && c.listed[namespace].isEntering
}

// Refused returns the resources that keyferry may not read in a listed namespace.
func (c *Coverage) Refused(namespace string) []string {
	return c.listed[namespace].refused
}
