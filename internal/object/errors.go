package object

import "errors"

// The classes of error that a read or a write can wrap.
var (
	// ErrOutdated means that the cluster has changed since the plan was made.
	ErrOutdated = errors.New("planned on an outdated view")
	// ErrRefused means that trying again will not help until someone acts.
	ErrRefused = errors.New("refused")
)
