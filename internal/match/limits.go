package match

import (
	"errors"
	"fmt"
	"strings"
)

// Anyone who may annotate an object supplies a list, so its cost is bounded. docs/annotations.md states these limits.
const (
	maxNames    = 10_000
	maxPatterns = 100
	// maxPatternText is for all the patterns of a list together, in characters.
	maxPatternText = 4096
	// maxProgramSize is for all the regular expressions of a list together. A short "[a-z]{1000}" is a long program.
	maxProgramSize = 1000
)

// What a list's Size counts, in bytes. A pattern counts for more than its memory, so that the Size bounds the time to match too.
const (
	blockSize         = 32
	globSize          = 160
	globCharacterSize = 12
	regexpSize        = 640
	instructionSize   = 64
	renameSize        = 256
)

// ErrEmpty is a list without items, which is typically an unset Helm value.
var ErrEmpty = errors.New("is empty; give it a value or remove it")

// CheckSize refuses a list that is empty or too long, before any work is spent on it.
func CheckSize(items []string, patternCharacters string) error {
	patterns, patternText := 0, 0
	for _, item := range items {
		if strings.ContainsAny(item, patternCharacters) {
			patterns++
			patternText += len(item)
		}
	}
	switch names := len(items) - patterns; {
	case len(items) == 0:
		return ErrEmpty
	case names > maxNames:
		return fmt.Errorf("has %d names, and the limit is %d; use a pattern or a selector", names, maxNames)
	case patterns > maxPatterns:
		return fmt.Errorf("has %d patterns, and the limit is %d; merge them or use a selector", patterns, maxPatterns)
	case patternText > maxPatternText:
		return fmt.Errorf("has %d characters of patterns, and the limit is %d; use plain names or a selector", patternText, maxPatternText)
	}
	return nil
}
