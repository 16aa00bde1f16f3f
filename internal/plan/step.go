package plan

import (
	"context"
	"fmt"

	"github.com/keyferry/keyferry/internal/object"
)

// Action is what a step does to its target.
type Action string

// The actions.
const (
	InSync  Action = "in-sync"
	Create  Action = "create"
	Update  Action = "update"
	Adopt   Action = "adopt"
	Replace Action = "replace"
	Delete  Action = "delete"
	Restart Action = "restart"
)

// The reasons of steps. Each has a row in docs/troubleshooting.md.
const (
	UpToDate          Reason = "UpToDate"
	OutOfDate         Reason = "OutOfDate"
	Selected          Reason = "Selected"
	Referenced        Reason = "Referenced"
	Adoptable         Reason = "Adoptable"
	CannotUpdate      Reason = "CannotUpdate"
	RetentionChanged  Reason = "RetentionChanged"
	NotSelected       Reason = "NotSelected"
	NotAccepted       Reason = "NotAccepted"
	NotReferenced     Reason = "NotReferenced"
	SourceDeleted     Reason = "SourceDeleted"
	AnnotationRemoved Reason = "AnnotationRemoved"
	HasOwnRules       Reason = "HasOwnRules"
	FinalizerLeft     Reason = "FinalizerLeft"
	NotAttached       Reason = "NotAttached"
	NoLongerAttached  Reason = "NoLongerAttached"
	DataChanged       Reason = "DataChanged"
	NotRecorded       Reason = "NotRecorded"
	RolloutFinished   Reason = "RolloutFinished"
	NoRestartKey      Reason = "NoRestartKey"
	NoServiceCA       Reason = "NoServiceCA"
	NotIssued         Reason = "NotIssued"
	ReachesMore       Reason = "ReachesMore"
	MoreKeys          Reason = "MoreKeys"
	RenewalDue        Reason = "RenewalDue"
	RolloutStep       Reason = "RolloutStep"
	Reporting         Reason = "Reporting"
	NewValues         Reason = "NewValues"
	HistoryUnneeded   Reason = "HistoryUnneeded"
)

// Why says why a step is taken. The log and the status command print it.
type Why struct {
	Reason  Reason
	Message string
}

// Because returns a Why. The message must not name the target, so that like steps can be grouped.
func Because(reason Reason, format string, args ...any) Why {
	return Why{Reason: reason, Message: Printable(fmt.Sprintf(format, args...))}
}

// And adds a clause to the message.
func (w Why) And(format string, args ...any) Why {
	return Because(w.Reason, "%s; %s", w.Message, fmt.Sprintf(format, args...))
}

// Step is one target's outcome.
type Step struct {
	Action         Action
	Source, Target object.Ref
	Why            Why
	// Write carries the step out. It is nil for InSync.
	Write func(context.Context) error
	// Content is what the target holds after the step, if it is a Secret or ConfigMap that is written. It lets a preview go on from there.
	Content *object.Content
	// Immediate exempts the step from its plan's Delay.
	Immediate bool
	// IsRoutine keeps a write that is made every minute out of the log.
	IsRoutine bool
	// Events are sent once Write has succeeded.
	Events []Event
}

// InSyncStep returns the step for a target that needs no write.
func InSyncStep(source, target object.Ref) Step {
	return Step{Action: InSync, Source: source, Target: target, Why: Why{Reason: UpToDate, Message: "the target matches its source"}}
}
