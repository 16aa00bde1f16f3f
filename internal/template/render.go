package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/object"
)

// docs/annotations.md states these limits. They are in bytes, for all the keys of a template together.
const (
	maxResult = 512 << 10
	// maxFiltered is for what the filters read, since some make little out of much.
	maxFiltered = 1 << 20
)

// ErrPastLimit is wrapped by the errors for a template that would make or read too much.
var ErrPastLimit = errors.New("which is the limit")

// Render returns the template's keys. sources has the data by each source's name. No value is looked at for references again.
// unindented has the references whose value has several lines, and stands in an indented line without the filter indent.
func (t *Template) Render(sources map[string]object.Data) (data object.Data, unindented []Reference, err error) {
	b := t.newBudget()
	data = object.Data{}
	for _, e := range t.entries {
		pieces := []string{e.literals[0]}
		for i, r := range e.references {
			value, exists := data[r.Key]
			if !exists || r.Name != Self {
				value, exists = sources[r.Name][r.Key]
			}
			if !exists {
				return nil, nil, fmt.Errorf("%s names a key that is not there, or that the source's key filter holds back; add the key, or correct the template", r)
			}
			text, err := b.spendOn(value.Reveal(), r.filters)
			if err != nil {
				return nil, nil, fmt.Errorf("%s %w", r, err)
			}
			if strings.Contains(strings.TrimSuffix(text, "\n"), "\n") && e.lacksIndent(i) {
				unindented = append(unindented, r)
			}
			pieces = append(pieces, text, e.literals[i+1])
		}
		data[e.key] = object.NewValue(strings.Join(pieces, ""))
	}
	return data, unindented, nil
}

// nestedLine matches text whose last line is indented, or begins with a YAML key or item.
var nestedLine = regexp.MustCompile(`(^|\n)([ \t]|- |[^\s:]+: )[^\n]*$`)

func (e entry) lacksIndent(reference int) bool {
	indents := slices.ContainsFunc(e.references[reference].filters, func(f filter) bool { return f.indent() > 0 })
	// One letter stands for each earlier reference.
	return !indents && nestedLine.MatchString(strings.Join(e.literals[:reference+1], "x"))
}

// Fits reports whether the target's data could be the template's result. It checks the literal text and all that is read
// through Self, and takes any text for the other references. So it finds a URL that still has the password before the present one.
func (t *Template) Fits(data object.Data) bool {
	b := t.newBudget()
	for _, e := range t.entries {
		// Any text may stand between two runs.
		runs := [][]string{{e.literals[0]}}
		for i, r := range e.references {
			if r.Name != Self {
				runs = append(runs, []string{e.literals[i+1]})
				continue
			}
			value, exists := data[r.Key]
			text, err := b.spendOn(value.Reveal(), r.filters)
			if !exists || err != nil {
				return false
			}
			runs[len(runs)-1] = append(runs[len(runs)-1], text, e.literals[i+1])
		}
		if value, exists := data[e.key]; !exists || !hasRuns(value.Reveal(), runs) {
			return false
		}
	}
	return true
}

// hasRuns reports whether the text begins with the first run, ends with the last, and has the others in between.
func hasRuns(text string, runs [][]string) bool {
	text, fits := strings.CutPrefix(text, strings.Join(runs[0], ""))
	if len(runs) == 1 || !fits {
		return fits && text == ""
	}
	for _, run := range runs[1 : len(runs)-1] {
		if _, text, fits = strings.Cut(text, strings.Join(run, "")); !fits {
			return false
		}
	}
	return strings.HasSuffix(text, strings.Join(runs[len(runs)-1], ""))
}

func (t *Template) newBudget() budget {
	b := budget{result: maxResult, filtered: maxFiltered}
	for _, e := range t.entries {
		for _, literal := range e.literals {
			b.result -= len(literal)
		}
	}
	return b
}

// budget is what is left of the limits.
type budget struct {
	result, filtered int
}

var (
	errLargeResult  = fmt.Errorf("brings the template's result to more than %d KiB, %w; use less, or pull large keys as they are", maxResult>>10, ErrPastLimit)
	errMuchFiltered = fmt.Errorf("brings what the filters read to more than %d KiB, %w; filter less", maxFiltered>>10, ErrPastLimit)
)

// spendOn filters a value, and refuses before the memory for too large a result is spent.
func (b *budget) spendOn(text string, chain []filter) (_ string, err error) {
	for _, f := range chain {
		b.filtered -= len(text)
		if b.filtered < 0 {
			return "", errMuchFiltered
		}
		if size := f.sizeOf(text); size > len(text) && size > b.result {
			return "", errLargeResult
		}
		text, err = f.apply(text)
		if err != nil {
			return "", err
		}
	}
	b.result -= len(text)
	if b.result < 0 {
		return "", errLargeResult
	}
	return text, nil
}
