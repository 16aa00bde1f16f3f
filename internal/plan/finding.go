package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/keyferry/keyferry/informers/content"
	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/template"
)

// Reason is the one word that heads an Event, a note or a step. Those in this file have an entry in docs/troubleshooting.md.
type Reason string

// The reasons of Warnings. Some also head notes in the status report.
const (
	InvalidAnnotation     Reason = "InvalidAnnotation"
	UnsupportedAnnotation Reason = "UnsupportedAnnotation"
	RulesOnCopy           Reason = "RulesOnCopy"
	DialectOff            Reason = "DialectOff"
	NearMiss              Reason = "NearMiss"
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
	UnsupportedTarget     Reason = "UnsupportedTarget"
	InjectorConflict      Reason = "InjectorConflict"
	GatewayConflict       Reason = "GatewayConflict"
	GatewayUnavailable    Reason = "GatewayUnavailable"
	NothingSelected       Reason = "NothingSelected"
	DeletionHeld          Reason = "DeletionHeld"
	NamespaceUnavailable  Reason = "NamespaceUnavailable"
	TemplateFailed        Reason = "TemplateFailed"
	GeneratedValueLost    Reason = "GeneratedValueLost"
	ClusterSilent         Reason = "ClusterSilent"
	ClusterConflict       Reason = "ClusterConflict"
	ClusterBlocked        Reason = "ClusterBlocked"
	InvalidReport         Reason = "InvalidReport"
	HubUnavailable        Reason = "HubUnavailable"
	HubWentBack           Reason = "HubWentBack"
	HistoryUnusable       Reason = "HistoryUnusable"
	CAMissing             Reason = "CAMissing"
	CAUnusable            Reason = "CAUnusable"
	RolloutHeld           Reason = "RolloutHeld"
	EmptyWave             Reason = "EmptyWave"
	RestartsHeld          Reason = "RestartsHeld"
	RestartBlocked        Reason = "RestartBlocked"
	RestartUndone         Reason = "RestartUndone"
	FieldConflict         Reason = "FieldConflict"
	LimitExceeded         Reason = "LimitExceeded"
	ReadFailed            Reason = "ReadFailed"
	WriteFailed           Reason = "WriteFailed"
	Contested             Reason = "Contested"
)

// The reasons of Normal Events.
const (
	Generated              Reason = "Generated"
	GeneratedValueRestored Reason = "GeneratedValueRestored"
	CARotated              Reason = "CARotated"
	CopiesDeleted          Reason = "CopiesDeleted"
	PropagatedDataFrom     Reason = "PropagatedDataFrom"
	PropagatedDataTo       Reason = "PropagatedDataTo"
	Restarted              Reason = "Restarted"
)

// The reasons that only notes have.
const (
	UnescapedValue   Reason = "UnescapedValue"
	Expired          Reason = "Expired"
	Expires          Reason = "Expires"
	NamespaceUnread  Reason = "NamespaceUnread"
	KeystoreWithheld Reason = "KeystoreWithheld"
	LaterWave        Reason = "LaterWave"
	Wave             Reason = "Wave"
	Schedule         Reason = "Schedule"
	ClusterBehind    Reason = "ClusterBehind"
	ClusterCurrent   Reason = "ClusterCurrent"
	OldPodsLeft      Reason = "OldPodsLeft"
	Skipped          Reason = "Skipped"
	Frozen           Reason = "Frozen"
	Kept             Reason = "Kept"
	KeyMissing       Reason = "KeyMissing"
	NoEffect         Reason = "NoEffect"
	WideConsent      Reason = "WideConsent"
	NotChecked       Reason = "NotChecked"
	NotFollowed      Reason = "NotFollowed"
	Orphaned         Reason = "Orphaned"
	Waiting          Reason = "Waiting"
)

// The reasons that are about files, for lint and status -f.
const (
	InvalidManifest     Reason = "InvalidManifest"
	MisplacedAnnotation Reason = "MisplacedAnnotation"
	NotRendered         Reason = "NotRendered"
	UnknownData         Reason = "UnknownData"
	UnknownMerge        Reason = "UnknownMerge"
	LeftOutOfRelease    Reason = "LeftOutOfRelease"
	HashedName          Reason = "HashedName"
)

// DataReasons are those of the Warnings that a value can cause.
var DataReasons = []Reason{SourceUnusable, InvalidCertificate, TemplateFailed, TypeMismatch, KeyConflict, CAMismatch, CAUnusable}

// maxMessage is in characters. An object can hold a quarter of a megabyte of bad annotations.
const maxMessage = 2000

// Outcome is how a target fares: the Action of its step, or else one of these.
type Outcome string

// The outcomes of findings.
const (
	// Blocked is a Warning, which lasts until its cause is gone. Only the commands show the other outcomes.
	Blocked Outcome = "blocked"
	// Held is a target whose write or deletion keyferry keeps back on purpose. If someone must act, its source has a Warning.
	Held Outcome = "held"
	// Rolling is a workload whose old pods are being replaced.
	Rolling Outcome = "rolling"
	Note    Outcome = "note"
	// Widen is for status -f alone: the files let more data out.
	Widen Outcome = "widen"
	// Unknown is for a command that sees less than the daemon does, and so cannot tell.
	Unknown Outcome = "unknown"
)

// Finding is a state to report. What a command needs to know of it is in a field, and never only in the Message.
type Finding struct {
	Subject Subject
	Outcome Outcome
	Reason  Reason
	// Message does not name the Target, so that like findings can be grouped.
	Message string
	Target  object.Ref
	// Annotation is the key on the Subject that is at fault, if it is a single one.
	Annotation string
	// Since is when the rollout of a Rolling workload began.
	Since time.Time
	// SuggestsPrune says that the Target is an unwanted copy, and that keyferry prune is the usual way out.
	SuggestsPrune bool
	// NeedsLabels is that of an annotations.Problem.
	NeedsLabels bool
}

// Printable makes a message safe to show. Messages quote what users wrote, and end up in terminals.
func Printable(message string) string {
	message = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, message)
	if len(message) <= maxMessage {
		return message
	}
	return fmt.Sprintf("%.*s", maxMessage, message)
}

// Warning returns a Warning on the subject.
func (s Subject) Warning(reason Reason, format string, args ...any) Finding {
	return Finding{Subject: s, Outcome: Blocked, Reason: reason, Message: Printable(fmt.Sprintf(format, args...))}
}

// Note returns a note on the subject.
func (s Subject) Note(reason Reason, format string, args ...any) Finding {
	return s.Warning(reason, format, args...).AsNote(true)
}

// Held returns the note for a target whose deletion is held.
func (s Subject) Held(reason Reason, target object.Ref, why Why) Finding {
	return s.Note(reason, "it is held and gets no updates; %s", why.Message).For(target).As(Held)
}

// Invalid returns the Warning for annotations that cannot be read.
func (s Subject) Invalid(err error) Finding {
	f := s.Warning(InvalidAnnotation, "nothing changes until this is fixed: %v", err)
	if problem, isProblem := errors.AsType[*annotations.Problem](err); isProblem {
		f.Annotation, f.NeedsLabels = problem.Key, problem.NeedsLabels
	}
	return f
}

// Remark returns the note for a remark of the parser.
func (s Subject) Remark(reason Reason, remark annotations.Remark) Finding {
	return s.Note(reason, "%s", remark.Text).At(remark.Key)
}

// Unavailable returns the Warning for a source that is missing or does not consent.
// It reads the same for both, or it would reveal what another namespace holds.
func (s Subject) Unavailable(source object.Ref, consent string) Finding {
	return s.Warning(SourceUnavailable,
		"%s does not exist or does not consent, or it is a copy; the data stays as it is until that source has %s", source, consent)
}

// SourceUnknown returns the Warning for a source in a namespace that keyferry does not read.
func (s Subject) SourceUnknown(source object.Ref, why error) Finding {
	return s.Warning(SourceUnavailable, "%s cannot be read, since %v; the data stays as it is", source, why)
}

// NearMissPeriod is how often a target that is frozen by a near miss is planned again. The miss ends when a namespace of the written name is created.
const NearMissPeriod = 30 * time.Second

// NearMiss returns the Warning for a slip in one of the subject's restrictions.
func (s Subject) NearMiss(slip *annotations.NearMiss, target object.Ref) Finding {
	return s.Warning(NearMiss, "the target is frozen, since %s", slip).For(target).At(slip.Annotation)
}

// SourceIsCopy returns the Warning for a source that consents, but is a copy.
func (s Subject) SourceIsCopy(source object.Ref) Finding {
	return s.Warning(SourceUnavailable, "%s is a copy, and nothing is taken from a copy; name the source of that copy instead", source)
}

// Cycle returns the Warning for a target that feeds its own source.
func (s Subject) Cycle(source object.Ref) Finding {
	return s.Warning(DependencyCycle, "%s is in turn filled from this object; remove one pull or injection from the cycle", source)
}

// TooManyFields returns the Warning for an object that keyferry does not read.
func (s Subject) TooManyFields() Finding {
	return s.Warning(LimitExceeded, "the object is neither read nor written, since %v", content.ErrTooManyFields)
}

// PastLimit returns the Warning for a target that is not filled, because of one of the stated limits.
func (s Subject) PastLimit(err error) Finding {
	return s.Warning(LimitExceeded, "the object stays as it is, since %v", err)
}

// TooLarge is PastLimit for an error of content.CheckSize.
func (s Subject) TooLarge(err error) Finding {
	return s.PastLimit(fmt.Errorf("it %w; take less from its sources", err))
}

// Immutable returns the Warning for a target that cannot be filled.
func (s Subject) Immutable() Finding {
	return s.Warning(ImmutableTarget, "the object is immutable and cannot follow its source; create it again without immutable")
}

// Unescaped returns a note for each value that would break a URL if it had a sign such as "@".
func (s Subject) Unescaped(t *template.Template) []Finding {
	var notes []Finding
	for _, reference := range t.Unescaped() {
		notes = append(notes, s.Note(UnescapedValue, `%s is a URL's user name or password, which breaks at a sign such as "@" or "/"; add the filter |url`, reference).At(annotations.TemplateAnnotation))
	}
	return notes
}

// Diagnostics returns the findings for annotations that are valid and have no effect.
func (s Subject) Diagnostics(diagnostics *annotations.Diagnostics) []Finding {
	var findings []Finding
	for _, name := range diagnostics.DisabledDialects() {
		findings = append(findings, s.Note(DialectOff, "the %s dialect is off; add it to --dialects", name))
	}
	for _, remark := range diagnostics.Unsupported() {
		findings = append(findings, s.Remark(UnsupportedAnnotation, remark))
	}
	for _, remark := range diagnostics.Outdated() {
		findings = append(findings, s.Remark(UnsupportedAnnotation, remark).As(Blocked))
	}
	return findings
}

// For names the target that the finding is about.
func (f Finding) For(target object.Ref) Finding {
	f.Target = target
	return f
}

// At names the annotation that the finding is about.
func (f Finding) At(annotation string) Finding {
	f.Annotation = annotation
	return f
}

// As gives the finding another outcome.
func (f Finding) As(outcome Outcome) Finding {
	f.Outcome = outcome
	return f
}

// IsWarning reports whether the finding becomes an Event.
func (f Finding) IsWarning() bool {
	return f.Outcome == Blocked
}

// AsNote lowers the finding to a note if the condition holds.
func (f Finding) AsNote(condition bool) Finding {
	if condition {
		f.Outcome = Note
	}
	return f
}

// NameSome names the first five of the objects for a message, and counts the others.
func NameSome(refs []object.Ref) string {
	var names []string
	for _, ref := range slices.Compact(slices.SortedFunc(slices.Values(refs), object.Ref.Compare)) {
		names = append(names, ref.String())
	}
	return match.Abridge(names, ", ", 5)
}
