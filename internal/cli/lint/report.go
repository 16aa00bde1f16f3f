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

// Report is the result of a check. docs/lint.md describes its JSON.
type Report struct {
	Items   []*manifest.Finding `json:"items"`
	Summary Summary             `json:"summary"`
}

// Summary counts what was read and found.
type Summary struct {
	manifest.Counts
	Errors int `json:"errors"`
	Notes  int `json:"notes"`
}

func newReport(counts manifest.Counts, findings []*manifest.Finding) *Report {
	report := &Report{Items: Gather(findings), Summary: Summary{Counts: counts}}
	for _, finding := range report.Items {
		if finding.Severity == manifest.Error {
			report.Summary.Errors++
		} else {
			report.Summary.Notes++
		}
	}
	return report
}

// Gather sorts the findings. Of the notes that would stand on file after file, it keeps the first and counts the rest.
func Gather(findings []*manifest.Finding) []*manifest.Finding {
	slices.SortFunc(findings, func(a, b *manifest.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	findings = slices.CompactFunc(findings, func(a, b *manifest.Finding) bool { return *a == *b })
	gathered, repeats := []*manifest.Finding{}, map[string]int{}
	for _, finding := range findings {
		if slices.Contains([]plan.Reason{plan.NotRendered, plan.DialectOff, plan.UnknownData}, finding.Reason) {
			repeats[finding.Message]++
		}
		if repeats[finding.Message] <= 1 {
			gathered = append(gathered, new(*finding))
		}
	}
	for _, finding := range gathered {
		if more := repeats[finding.Message] - 1; more > 0 {
			finding.Message += fmt.Sprintf(" (and %s)", count(more, "other place"))
		}
	}
	return gathered
}

// WriteText prints a line for each finding, and the summary.
func (r *Report) WriteText(w io.Writer) error {
	return r.write(w, func(f *manifest.Finding) string {
		return fmt.Sprintf("%s: %s: %s: %s", f.Location, f.Severity, f.Reason, f.Message)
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
		return fmt.Sprintf("::%s file=%s,line=%d,title=%s::%s", githubCommands[f.Severity], escapeProperty.Replace(f.File), f.Line, f.Reason, escapeMessage.Replace(f.Message))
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
	_, err := io.WriteString(w, text.String())
	return err
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
