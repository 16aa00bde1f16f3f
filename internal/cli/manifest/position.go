package manifest

import (
	"bytes"
	"slices"
	"strconv"
	"sync"

	yamlv3 "sigs.k8s.io/yaml/goyaml.v3"
)

type node = yamlv3.Node

// position finds the lines of a document's fields. Its values are never read through it.
type position struct {
	// start is the line that the nodes count from.
	start Location
	// root parses the text once more, which most documents never need.
	root func() *node
	// isFromHelm says that the document has the comment with which helm template heads each.
	isFromHelm bool
	// isEmbedded says that the document is text inside another.
	isEmbedded bool
}

func positionOf(text []byte, start Location) position {
	isFromHelm := bytes.HasPrefix(bytes.TrimPrefix(text, []byte("---\n")), []byte("# Source: "))
	return position{start: start, isFromHelm: isFromHelm, root: sync.OnceValue(func() *node {
		var root node
		// Without nodes, as for JSON that is not YAML, every field is reported at the start.
		if yamlv3.Unmarshal(text, &root) != nil || len(root.Content) == 0 {
			return &node{Line: 1}
		}
		return root.Content[0]
	})}
}

// at returns the line of the field at that path, or of the nearest one above it.
func (p position) at(path ...string) Location {
	current := p.root()
	line := current.Line
	for _, name := range path {
		key, value := fieldOf(current, name)
		if key == nil {
			break
		}
		line, current = key.Line, value
	}
	return Location{File: p.start.File, Line: p.start.Line + line - 1}
}

// item returns the position of an item of a list.
func (p position) item(i int) position {
	list := p.root
	p.root = func() *node {
		if _, items := fieldOf(list(), "items"); items != nil && i < len(items.Content) {
			return items.Content[i]
		}
		return list()
	}
	return p
}

func fieldOf(mapping *node, name string) (key, value *node) {
	if mapping.Alias != nil {
		mapping = mapping.Alias
	}
	if i, err := strconv.Atoi(name); err == nil && mapping.Kind == yamlv3.SequenceNode && 0 <= i && i < len(mapping.Content) {
		return mapping.Content[i], mapping.Content[i]
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if len(pair) == 2 && pair[0].Value == name {
			key, value = pair[0], pair[1]
		}
	}
	return key, value
}
