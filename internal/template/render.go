package template

import (
	"errors"
	"fmt"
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
func (t *Template) Render(sources map[string]object.Data) (object.Data, error) {
	b := budget{result: maxResult, filtered: maxFiltered}
	for _, e := range t.entries {
		for _, literal := range e.literals {
			b.result -= len(literal)
		}
	}
	pieces := make([][]string, len(t.entries))
	for i, e := range t.entries {
		pieces[i] = []string{e.literals[0]}
		for j, r := range e.references {
			value, exists := sources[r.Name][r.Key]
			if !exists {
				return nil, fmt.Errorf("%s names a key that is not there, or that the source's key filter holds back; add the key, or correct the template", r)
			}
			text, err := b.spendOn(value.Reveal(), r.filters)
			if err != nil {
				return nil, fmt.Errorf("%s %w", r, err)
			}
			pieces[i] = append(pieces[i], text, e.literals[j+1])
		}
	}
	data := object.Data{}
	for i, e := range t.entries {
		data[e.key] = object.NewValue(strings.Join(pieces[i], ""))
	}
	return data, nil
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
