package match

import (
	"iter"
	"math"
	"slices"
	"sort"
	"strings"
)

// blockLength is how many names a lookup reads at most.
const blockLength = 32

// NameSet holds legal names in a few bytes each, because any tenant can list thousands on each of its objects. A nil NameSet is empty.
type NameSet struct {
	// Each block has its names in order. A name is written as one byte, which says how many
	// characters it shares with the name before it, then its other characters and a comma.
	blocks []string
	count  int
}

func newNameSet(names []string) *NameSet {
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	names = slices.Compact(names)
	set := &NameSet{count: len(names)}
	var block []byte
	for chunk := range slices.Chunk(names, blockLength) {
		previous := ""
		block = block[:0]
		for _, name := range chunk {
			rest, _ := trimCommonPrefix(name, previous)
			shared := min(len(name)-len(rest), math.MaxUint8)
			block = append(block, byte(shared))
			block = append(block, name[shared:]...)
			block = append(block, ',')
			previous = name
		}
		set.blocks = append(set.blocks, string(block))
	}
	return set
}

// nextName turns a name into the one that the block starts with, and returns the rest of the block.
func nextName(name []byte, block string) (next []byte, rest string) {
	suffix, rest, _ := strings.Cut(block[1:], ",")
	return append(name[:block[0]], suffix...), rest
}

// Has reports whether the name is in the set.
func (s *NameSet) Has(name string) bool {
	if s == nil {
		return false
	}
	after := sort.Search(len(s.blocks), func(i int) bool {
		first, _, _ := strings.Cut(s.blocks[i][1:], ",")
		return first > name
	})
	if after == 0 {
		return false
	}
	current := make([]byte, 0, 64)
	for block := s.blocks[after-1]; block != ""; {
		current, block = nextName(current, block)
		if string(current) == name {
			return true
		}
	}
	return false
}

// Len is the number of names.
func (s *NameSet) Len() int {
	if s == nil {
		return 0
	}
	return s.count
}

// All yields the names in order.
func (s *NameSet) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		if s == nil {
			return
		}
		var current []byte
		for _, block := range s.blocks {
			for block != "" {
				current, block = nextName(current, block)
				if !yield(string(current)) {
					return
				}
			}
		}
	}
}

func (s *NameSet) size() int {
	if s == nil {
		return 0
	}
	size := 0
	for _, block := range s.blocks {
		// The allocator rounds up by an eighth at most.
		size += blockSize + len(block) + len(block)/8
	}
	return size
}
