package lint

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/plan"
)

// Report is the result of a check. docs/commands.md describes its JSON.
type Report struct {
	Items   []*manifest.Finding `json:"items"`
	Summary Summary             `json:"summary"`
}

// Summary counts what was read and found.
type Summary struct {
	manifest.Counts
	LinkCounts
	Errors int `json:"errors"`
	Notes  int `json:"notes"`
}

// LinkCounts counts the pulls and injections that need a source's consent.
type LinkCounts struct {
	Links     int `json:"links"`
	Unchecked int `json:"uncheckedLinks"`
}

func newReport(summary Summary, findings []*manifest.Finding) *Report {
	report := &Report{Items: Gather(findings), Summary: summary}
	for _, finding := range report.Items {
		if finding.Severity == manifest.Error {
			report.Summary.Errors++
		} else {
			report.Summary.Notes++
		}
	}
	return report
}

// Gather sorts the findings. Of equal notes, it keeps the first and counts the rest.
func Gather(findings []*manifest.Finding) []*manifest.Finding {
	slices.SortFunc(findings, func(a, b *manifest.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	findings = slices.CompactFunc(findings, func(a, b *manifest.Finding) bool { return *a == *b })
	gathered, repeats := []*manifest.Finding{}, map[string]int{}
	for _, finding := range findings {
		if finding.Severity == manifest.Note {
			repeats[finding.Message]++
		}
		if finding.Severity == manifest.Error || repeats[finding.Message] == 1 {
			gathered = append(gathered, new(*finding))
		}
	}
	for _, finding := range gathered {
		if more := repeats[finding.Message] - 1; more > 0 && finding.Severity == manifest.Note {
			finding.Message += fmt.Sprintf(" (and %s)", count(more, "other place"))
		}
	}
	return gathered
}

// withObject names the object too, since a line number says little of what was piped in.
func withObject(f *manifest.Finding) string {
	if f.Object.Name == "" {
		return f.Message
	}
	return fmt.Sprintf("%s [%s]", f.Message, plan.Printable(f.Object.String()))
}

// WriteText prints a line for each finding, and the summary.
func (r *Report) WriteText(w io.Writer) error {
	return r.write(w, func(f *manifest.Finding) string {
		return fmt.Sprintf("%s: %s: %s: %s", f.Location, f.Severity, f.Reason, withObject(f))
	})
}

var (
	escapeMessage  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	escapeProperty = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	githubCommands = map[manifest.Severity]string{manifest.Error: "error", manifest.Note: "notice"}
)

// WriteGitHub prints the workflow commands by which GitHub Actions marks the lines of a pull request.
func (r *Report) WriteGitHub(w io.Writer) error {
	return r.write(w, func(f *manifest.Finding) string {
		return fmt.Sprintf("::%s file=%s,line=%d,title=%s::%s", githubCommands[f.Severity], escapeProperty.Replace(f.File), f.Line, f.Reason, escapeMessage.Replace(withObject(f)))
	})
}

func (r *Report) write(w io.Writer, format func(*manifest.Finding) string) error {
	var text strings.Builder
	for _, finding := range r.Items {
		text.WriteString(format(finding) + "\n")
	}
	s := r.Summary
	fmt.Fprintf(&text, "Checked %s in %s, and skipped %s: %s, %s\n",
		count(s.All, "object"), count(s.Read-s.Skipped, "file"), count(s.Skipped, "other file"), count(s.Errors, "error"), count(s.Notes, "note"))
	if s.Unchecked > 0 {
		fmt.Fprintf(&text, "Not checked: %d of %s to a source, since the files lack one end or leave it in doubt; to check more, pipe in what is rendered, and pass -n\n", s.Unchecked, count(s.Links, "link"))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
