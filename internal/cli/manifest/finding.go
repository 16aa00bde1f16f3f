package manifest

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
)

// Location is a line of a file.
type Location struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (l Location) String() string {
	name := l.File
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		name = strconv.Quote(name)
	}
	return fmt.Sprintf("%s:%d", name, l.Line)
}

// Severity says whether a Finding fails a check.
type Severity string

// The severities.
const (
	Error Severity = "error"
	Note  Severity = "note"
)

// Finding is something to say about a line of a file. docs/commands.md describes its JSON.
type Finding struct {
	Location
	Severity Severity    `json:"severity"`
	Reason   plan.Reason `json:"reason"`
	Message  string      `json:"message"`
	Object   object.Ref  `json:"object,omitzero"`
}

// Says returns a Finding at the location.
func (l Location) Says(severity Severity, reason plan.Reason, format string, args ...any) *Finding {
	return &Finding{Location: l, Severity: severity, Reason: reason, Message: plan.Printable(fmt.Sprintf(format, args...))}
}

func (l Location) invalid(format string, args ...any) *Finding {
	return l.Says(Error, plan.InvalidManifest, format, args...)
}

// Err is for a command that cannot go on after the finding.
func (f *Finding) Err() error {
	return fmt.Errorf("%s: %s", f.Location, f.Message)
}
