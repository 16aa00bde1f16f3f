package plan

import (
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keyferry/keyferry/informers"
	"github.com/keyferry/keyferry/internal/dialect"
	"github.com/keyferry/keyferry/internal/object"
)

// Reason is an Event's reason. Each has an entry in docs/troubleshooting.md.
type Reason string

// The reasons of Warnings. Some also head notes in the status report.
const (
	InvalidAnnotation     Reason = "InvalidAnnotation"
	UnsupportedAnnotation Reason = "UnsupportedAnnotation"
	RulesOnCopy           Reason = "RulesOnCopy"
	DialectOff            Reason = "DialectOff"
	PushRefused           Reason = "PushRefused"
	TargetConflict        Reason = "TargetConflict"
	AdoptionBlocked       Reason = "AdoptionBlocked"
	SourceUnavailable     Reason = "SourceUnavailable"
	SourceUnusable        Reason = "SourceUnusable"
	TypeMismatch          Reason = "TypeMismatch"
	ImmutableTarget       Reason = "ImmutableTarget"
	DependencyCycle       Reason = "DependencyCycle"
	KeyConflict           Reason = "KeyConflict"
	InvalidCertificate    Reason = "InvalidCertificate"
	CAMismatch            Reason = "CAMismatch"
	UnsupportedRoute      Reason = "UnsupportedRoute"
	GatewayConflict       Reason = "GatewayConflict"
	GatewayUnavailable    Reason = "GatewayUnavailable"
	WriteFailed           Reason = "WriteFailed"
	Contested             Reason = "Contested"
)

// The reasons of Normal Events.
const (
	PropagatedDataFrom Reason = "PropagatedDataFrom"
	PropagatedDataTo   Reason = "PropagatedDataTo"
)

// The reasons that only notes have.
const (
	Frozen   Reason = "Frozen"
	Kept     Reason = "Kept"
	Orphaned Reason = "Orphaned"
	Waiting  Reason = "Waiting"
)

// Subject is an object that can be told something.
type Subject struct {
	object.Ref
	UID types.UID
}

// About addresses a cached object.
func About[T informers.Cached](o T) Subject {
	return Subject{Ref: o.Ref(), UID: o.GetUID()}
}

// maxMessage is in characters. An object can hold a quarter of a megabyte of bad annotations.
const maxMessage = 2000

// Finding is a standing Warning, or a note that only the status report shows.
type Finding struct {
	Subject Subject
	Reason  Reason
	// Message does not name the Target, so that like findings can be gathered.
	Message string
	Target  object.Ref
	Note    bool
}

// Warning returns a Warning on the subject.
func (s Subject) Warning(reason Reason, format string, args ...any) Finding {
	// Messages quote what users wrote, and end up in terminals.
	message := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	return Finding{Subject: s, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, message)}
}

// Note returns a note on the subject.
func (s Subject) Note(reason Reason, format string, args ...any) Finding {
	return s.Warning(reason, format, args...).AsNote(true)
}

// Invalid returns the Warning for annotations that cannot be read.
func (s Subject) Invalid(err error) Finding {
	return s.Warning(InvalidAnnotation, "nothing changes until this is mended: %v", err)
}

// Unavailable returns the Warning for a source that is missing or does not consent.
// It reads the same for both, or it would reveal what another namespace holds.
func (s Subject) Unavailable(pull dialect.Pull) Finding {
	return s.Warning(SourceUnavailable, "%s does not exist or does not consent; the data stays as it is until that source has %s", pull.Source, pull.Consent)
}

// Cycle returns the Warning for a target that feeds its own source.
func (s Subject) Cycle(source object.Ref) Finding {
	return s.Warning(DependencyCycle, "%s is in turn filled from this object; remove one link of the cycle", source)
}

// Immutable returns the Warning for a target that cannot be filled.
func (s Subject) Immutable() Finding {
	return s.Warning(ImmutableTarget, "the object is immutable and cannot follow its source; create it again without immutable")
}

// Remarks returns the findings for annotations that are valid and have no effect.
func (s Subject) Remarks(remarks dialect.Remarks) []Finding {
	var findings []Finding
	for _, name := range remarks.Off {
		findings = append(findings, s.Note(DialectOff, "the %s dialect is off; add it to --dialects", name))
	}
	for _, text := range remarks.Unsupported {
		findings = append(findings, s.Note(UnsupportedAnnotation, "%s", text))
	}
	for _, text := range remarks.Outdated {
		findings = append(findings, s.Warning(UnsupportedAnnotation, "%s", text))
	}
	return findings
}

// For names the target that the finding is about.
func (f Finding) For(target object.Ref) Finding {
	f.Target = target
	return f
}

// AsNote lowers the finding to a note if the condition holds.
func (f Finding) AsNote(condition bool) Finding {
	f.Note = f.Note || condition
	return f
}

// Only returns a plan that has nothing but the findings.
func Only(findings ...Finding) Plan {
	return Plan{Findings: findings}
}
