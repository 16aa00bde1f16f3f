package manifest

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keyferry/keyferry/internal/object"
)

// A repository seldom names an object's namespace in its file. Flux's Kustomization or a kustomization.yaml does, and this file follows both.

// placement is what happens to the objects of a file on their way to the cluster.
type placement struct {
	// namespace is empty if the objects keep their own.
	namespace string
	// isInDoubt says that they are renamed or patched, or that their namespace is not known.
	isInDoubt, isSubstituted bool
}

// within returns the placement below a kustomization, or below Flux's own options. The outer namespace wins.
func (p placement) within(options fields, namespaceField string) placement {
	p.namespace = cmp.Or(p.namespace, options.text(namespaceField))
	p.isInDoubt = p.isInDoubt || reference.MatchString(p.namespace) || options.has("namePrefix") || options.has("nameSuffix") ||
		mentionsRule(options["patches"], options["patchesStrategicMerge"], options["patchesJson6902"], options["commonAnnotations"], options["commonMetadata"])
	return p
}

// flux is one of Flux's Kustomizations.
type flux struct {
	// file is the one that declares it, and path its spec.path, which is relative to the repository's root.
	file, path string
	placement
}

func (t *parsedText) addFlux(d document, h header, whole fields) {
	if h.group() != "kustomize.toolkit.fluxcd.io" || h.Kind != "Kustomization" {
		return
	}
	spec := whole.under("spec")
	outer := placement{isSubstituted: spec.has("postBuild", "substitute") || spec.has("postBuild", "substituteFrom")}
	t.fluxes = append(t.fluxes, flux{file: d.start.File, path: spec.text("path"), placement: outer.within(spec, "targetNamespace")})
}

// folder returns "" if no folder above the file has that path in it, as when the path is in another repository.
func (f flux) folder() string {
	if filepath.Clean("/"+f.path) == "/" {
		return ""
	}
	for _, root := range foldersAbove(f.file) {
		if info, err := os.Stat(filepath.Join(root, f.path)); err == nil && info.IsDir() {
			return filepath.Join(root, f.path)
		}
	}
	return ""
}

// placer finds the placements of files and folders, by their absolute paths.
type placer struct {
	kustomizations
	// children has what is directly in each folder, of the files that were read.
	children map[string]sets.Set[string]
	found    map[string][]placement
}

// place goes into a folder for at most three placements, so that a component of a hundred apps costs no more than one of three.
// The third is only there to put in doubt what more than two have in common.
func (p placer) place(path string, where placement) {
	if len(p.found[path]) == 2 {
		where = placement{isInDoubt: true}
	}
	if len(p.found[path]) > 2 || slices.Contains(p.found[path], where) {
		return
	}
	p.found[path] = append(p.found[path], where)
	if k := p.in(path); k != nil {
		inner := where.within(k.whole, "namespace")
		for _, part := range k.parts {
			p.place(part, inner)
		}
		return
	}
	// Flux applies all that is in a folder without a kustomization.
	for child := range p.children[path] {
		p.place(child, where)
	}
}

// Place gives the objects the namespaces that kustomize and Flux would.
func (f *Files) Place() {
	p := placer{kustomizations: f.kustomizations, children: map[string]sets.Set[string]{}, found: map[string][]placement{}}
	byFile := map[string][]*Declared{}
	for _, d := range f.Objects {
		byFile[d.start.File] = append(byFile[d.start.File], d)
	}
	for file := range byFile {
		child := absolute(file)
		for _, folder := range foldersAbove(file) {
			object.SetMember(p.children, folder, child, true)
			child = folder
		}
	}
	for _, applied := range f.fluxes {
		if folder := applied.folder(); folder != "" {
			p.place(folder, applied.placement)
		}
	}
	for _, folder := range p.outermost() {
		p.place(folder, placement{})
	}
	for file, objects := range byFile {
		for _, d := range objects {
			d.placeBy(p.found[absolute(file)])
		}
	}
}

// outermost returns the folders of the kustomizations that neither Flux nor another kustomization names.
func (p placer) outermost() []string {
	folders := sets.KeySet(p.kustomizations).Difference(sets.KeySet(p.found))
	for folder, k := range p.kustomizations {
		if k == nil {
			folders.Delete(folder)
		} else {
			folders.Delete(k.parts...)
		}
	}
	return slices.Sorted(maps.Keys(folders))
}

// placeBy takes every way in which the object's file is applied.
func (d *Declared) placeBy(ways []placement) {
	for _, way := range ways {
		d.IsInDoubt = d.IsInDoubt || way.isInDoubt || way.namespace != ways[0].namespace
		d.IsSubstituted = d.IsSubstituted || way.isSubstituted
	}
	const substitute = "kustomize.toolkit.fluxcd.io/substitute"
	d.IsSubstituted = d.IsSubstituted && d.Metadata.Annotations[substitute] != "disabled" && d.Metadata.Labels[substitute] != "disabled"
	switch {
	case len(ways) == 0 || ways[0].namespace == "" || d.IsInDoubt:
	case d.Ref.Kind == object.Namespace:
		d.Ref.Name = ways[0].namespace
	case !d.Ref.Kind.Resource().IsClusterScoped:
		d.Ref.Namespace = ways[0].namespace
	}
}
