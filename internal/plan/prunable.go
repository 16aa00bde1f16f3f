package plan

import (
	"fmt"

	"github.com/keyferry/keyferry/internal/object"
)

// Removal is one of the ways in which a copy stops being its source's.
type Removal string

// The removals.
const (
	// Release leaves an ordinary object in the copy's place.
	Release Removal = "release"
	// HandOver overwrites the copy with the data of another source.
	HandOver Removal = "hand over"
	Deletion Removal = "delete"
)

// Prunable is a copy that no source wants, and that the daemon leaves in place.
type Prunable struct {
	// CopyOf is the source that the copy is from.
	CopyOf Subject
	// StaysBecause is the reason of the Warning or note that the daemon has for it.
	StaysBecause Reason
	Removal      Removal
	Step         Step
}

// PruneCommand is the command that lists the prunable copies of a source.
func PruneCommand(source object.Ref) string {
	return "keyferry prune " + source.KubectlArgs()
}

// Copies is "1 copy" or "2 copies".
func Copies(count int) string {
	if count == 1 {
		return "1 copy"
	}
	return fmt.Sprintf("%d copies", count)
}
