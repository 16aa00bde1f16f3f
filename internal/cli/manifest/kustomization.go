package manifest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/plan"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// kustomization is what bears on keyferry of one kustomization.yaml.
type kustomization struct {
	document
	whole fields
	// parts has the absolute paths of its resources, components and patches, and patches those of the last.
	parts, patches []string
}

// kustomizations has them by the absolute path of their folder, and nil for a folder without one.
type kustomizations map[string]*kustomization

// in reads the folder's kustomization the first time, whether or not it is among the files to check.
func (all kustomizations) in(folder string) *kustomization {
	if k, isRead := all[folder]; isRead {
		return k
	}
	all[folder] = nil
	for _, name := range kustomizationNames {
		if path := filepath.Join(folder, name); isRegular(path) {
			all[folder] = readKustomization(path)
			break
		}
	}
	return all[folder]
}

// readKustomization returns nil for a file that cannot be read. kustomize itself says what is wrong with it.
func readKustomization(path string) *kustomization {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	text, _ := readText(file) // What is cut short does not parse, or lacks some paths.
	for d, broken := range split(path, text) {
		k := &kustomization{document: d, whole: fieldsOf(d.json)}
		if broken != nil || k.whole == nil {
			continue
		}
		folder := filepath.Dir(absolute(path))
		k.patches = k.pathsIn(folder, "patches", "patchesStrategicMerge", "patchesJson6902")
		k.parts = append(k.pathsIn(folder, "resources", "bases", "components"), k.patches...)
		return k
	}
	return nil
}

// pathsIn takes lists whose items are a path, or have the field path.
func (k *kustomization) pathsIn(folder string, lists ...string) []string {
	var paths []string
	for _, list := range lists {
		items, _ := k.whole[list].([]any)
		for _, item := range items {
			path, _ := item.(string)
			if entry, isEntry := item.(map[string]any); isEntry {
				path = fields(entry).text("path")
			}
			if path != "" {
				paths = append(paths, filepath.Join(folder, path))
			}
		}
	}
	slices.Sort(paths)
	return paths
}

func absolute(path string) string {
	whole, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return whole
}

// foldersAbove returns the file's folder, and each that contains that one.
func foldersAbove(file string) []string {
	var folders []string
	for path := absolute(file); path != filepath.Dir(path); path = filepath.Dir(path) {
		folders = append(folders, filepath.Dir(path))
	}
	return folders
}

// listAsPatch reports whether a kustomization beside or above the file has it as a patch.
func (all kustomizations) listAsPatch(file string) bool {
	return slices.ContainsFunc(foldersAbove(file), func(folder string) bool {
		k := all.in(folder)
		if k == nil {
			return false
		}
		_, isListed := slices.BinarySearch(k.patches, absolute(file))
		return isListed
	})
}

// addKustomization checks the annotations that a kustomization adds. It passes over any other file.
func (f *Files) addKustomization(path string) {
	if !slices.Contains(kustomizationNames, filepath.Base(path)) {
		return
	}
	k := readKustomization(path)
	if k == nil {
		return
	}
	f.kustomizations[filepath.Dir(absolute(path))] = k
	var text parsedText
	text.addLoose(k.document, k.whole)
	f.include(text.Files)
	for _, generator := range []string{"secretGenerator", "configMapGenerator"} {
		entries, _ := k.whole[generator].([]any)
		for i, entry := range entries {
			entry, _ := entry.(map[string]any)
			if k.hashesSource(fields(entry).under("options")) {
				f.Findings = append(f.Findings, k.at(generator, strconv.Itoa(i)).Says(Note, plan.HashedName, HashedSource))
			}
		}
	}
}

// HashedSource is the note for a source that kustomize generates.
const HashedSource = "kustomize gives this source a new name for each value, so its copies are renamed too, or stay with the old source; " +
	"set disableNameSuffixHash: true in the generator's options"

// hashesSource takes the options of one generator.
func (k *kustomization) hashesSource(options fields) bool {
	shared := k.whole.under("generatorOptions")
	if options["disableNameSuffixHash"] == true || shared["disableNameSuffixHash"] == true {
		return false
	}
	return slices.ContainsFunc([]fields{options.under(annotationsField), shared.under(annotationsField), k.whole.under("commonAnnotations")}, func(f fields) bool {
		return slices.ContainsFunc(f.names(), annotations.IsPush)
	})
}

var nameHash = regexp.MustCompile(`-[bcdfghkmt24-9]{10}$`)

// HasHashedName reports whether the object's name ends as those from kustomize's generators do.
func (d *Declared) HasHashedName() bool {
	return nameHash.MatchString(d.Ref.Name)
}

var possibleKey = regexp.MustCompile(`[\w.-]+(/|~1)[\w.-]+`)

// mentionsRule reports whether a patch or an option may set or remove one of keyferry's annotations. In a JSON patch, "~1" is the key's slash.
func mentionsRule(values ...any) bool {
	text := strings.NewReplacer("/annotations/", " ", "/labels/", " ", `\n`, " ").Replace(string(fields{"": values}.json()))
	return slices.ContainsFunc(possibleKey.FindAllString(text, -1), func(key string) bool { return annotations.IsRule(strings.ReplaceAll(key, "~1", "/")) })
}
