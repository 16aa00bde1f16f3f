package events

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// FailureReasons are those of the Warnings that no plan can foresee. The commands learn of them from the daemon's Events.
var FailureReasons = []plan.Reason{plan.WriteFailed, plan.ReadFailed, plan.Contested}

const (
	// failureRepeat keeps such an Event there for as long as the failure lasts. By default, the API server drops an Event after an hour.
	failureRepeat = 30 * time.Minute
	// maxFailures and maxFailureMessages keep the annotation within the API server's 256 KiB, even with the longest names.
	maxFailures        = 500
	maxFailureMessages = 20
)

// Failures has the targets that a Warning is about, as namespace/name, under the message for each. The Event's own message names only a few.
type Failures map[string][]string

func (f Failures) add(message string, target object.Ref) {
	if target != (object.Ref{}) {
		f[message] = append(f[message], target.Path())
	}
}

func (f Failures) annotations() map[string]string {
	listed, room := Failures{}, maxFailures
	for _, message := range slices.Sorted(maps.Keys(f)) {
		if room > 0 && len(listed) < maxFailureMessages {
			listed[message] = slices.Sorted(slices.Values(f[message]))[:min(room, len(f[message]))]
			room -= len(listed[message])
		}
	}
	if len(listed) == 0 {
		return nil
	}
	text, _ := json.Marshal(listed) // Strings always encode.
	return map[string]string{annotations.FailuresMark: string(text)}
}

// FailuresOf returns the message for each target that an Event lists, by namespace/name. An Event of an earlier release lists none.
func FailuresOf(event *corev1.Event) map[string]string {
	var listed Failures
	_ = json.Unmarshal([]byte(event.Annotations[annotations.FailuresMark]), &listed) // What is damaged lists none either.
	byTarget := map[string]string{}
	for message, targets := range listed {
		for _, target := range targets {
			byTarget[target] = message
		}
	}
	return byTarget
}

// IsOwn reports whether an Event claims to be keyferry's, with that reason.
func IsOwn(event *corev1.Event, reason plan.Reason) bool {
	return event.Source.Component == component && event.Reason == string(reason)
}
