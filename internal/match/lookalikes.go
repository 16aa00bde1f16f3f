package match

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// Lookalikes returns a quick test, which passes every namespace for which NearInclusion may find a slip. It is for a caller that would ask about
// all the namespaces: with 7,000 names and 1,000 namespaces, that takes seven million comparisons. It returns nil if every inclusion matches.
// The test holds an index that is many times as large as the list, so it must not be kept.
func (l List) Lookalikes(census Census) func(namespace string) bool {
	written := slices.DeleteFunc(slices.Collect(l.include.names.All()), census.HasName)
	if l.include.hasUnmatchedPattern(census) {
		for _, p := range l.include.patterns {
			written = slices.AppendSeq(written, wordsOf(p.text))
		}
	}
	if len(written) == 0 {
		return nil
	}
	index := newEditIndex(written)
	return func(namespace string) bool {
		for word := range wordsOf(namespace) {
			if index.hasSlipFor(word) {
				return true
			}
		}
		return index.hasSlipFor(namespace)
	}
}

func (s *itemSet) hasUnmatchedPattern(census Census) bool {
	for i := range s.patterns {
		if p := &s.patterns[i]; strings.ContainsFunc(p.text, unicode.IsLetter) && !p.matchesAny("", census) {
			return true
		}
	}
	return false
}

// editIndex finds the texts that may be one edit from a name, without a look at each. It has every text under itself, and under each
// form of it that lacks one character. Texts that are one edit apart have such a form in common: "sandbox" and "sandbxo" have "sandbx".
type editIndex struct {
	texts []string
	// forms is sorted by hash. It is empty for a few texts, which are compared one by one in less time than it takes to hash a name's forms.
	forms []form
}

type form struct {
	hash uint32
	// text is an index of texts.
	text int32
}

const fewTexts = 32

func newEditIndex(texts []string) editIndex {
	slices.Sort(texts)
	index := editIndex{texts: slices.Compact(texts)}
	if len(index.texts) <= fewTexts {
		return index
	}
	count := 0
	for _, text := range index.texts {
		count += len(text) + 1
	}
	index.forms = make([]form, 0, count)
	for i, text := range index.texts {
		for hash := range hashesOfForms(text) {
			index.forms = append(index.forms, form{hash, int32(i)})
		}
	}
	slices.SortFunc(index.forms, func(a, b form) int { return cmp.Compare(a.hash, b.hash) })
	return index
}

// formSeed is random, so that no tenant can write names whose hashes collide.
var formSeed = maphash.MakeSeed()

func hashesOfForms(text string) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		text := strings.ToLower(text)
		buffer := make([]byte, 0, 64)
		// The last form is the whole text.
		for i := range len(text) + 1 {
			buffer = append(append(buffer[:0], text[:i]...), text[min(i+1, len(text)):]...)
			if !yield(uint32(maphash.Bytes(formSeed, buffer))) {
				return
			}
		}
	}
}

func (index editIndex) hasSlipFor(name string) bool {
	if index.forms == nil {
		return slices.ContainsFunc(index.texts, func(text string) bool { return IsNearMiss(text, name) })
	}
	for hash := range hashesOfForms(name) {
		i, _ := slices.BinarySearchFunc(index.forms, hash, func(f form, hash uint32) int { return cmp.Compare(f.hash, hash) })
		for ; i < len(index.forms) && index.forms[i].hash == hash; i++ {
			if IsNearMiss(index.texts[index.forms[i].text], name) {
				return true
			}
		}
	}
	return false
}
