package manifest

import "regexp"

// maxGrowth bounds what aliases make of a document. The YAML parser counts them, but not the bytes that each repeats. docs/commands.md states it.
const maxGrowth = 10

var hasAnchor = regexp.MustCompile(`&[\w-]`).Match

// growsTooMuch visits each node once, however often it is repeated.
func growsTooMuch(root *node, textSize int) bool {
	limit := maxGrowth * textSize
	anchored := map[*node]int{}
	var sizeOf func(n *node) int
	sizeOf = func(n *node) int {
		size := 1 + len(n.Value) + anchored[n.Alias]
		for _, child := range n.Content {
			size = min(size+sizeOf(child), limit+1)
		}
		if n.Anchor != "" {
			anchored[n] = size
		}
		return size
	}
	return sizeOf(root) > limit
}
