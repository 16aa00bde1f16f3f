// Package manifest reads the files of a repository, and works out what applying them would leave in the cluster.
// A file may hold Secrets, so no finding quotes one: it names the file and the line.
package manifest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is far above the largest chart's output. Parsing takes many times a file's size in memory.
const maxFileSize = 64 << 20

// extensions are those that kubectl reads in a folder.
var extensions = []string{".json", ".yaml", ".yml"}

// Files is what some files declare, in order.
type Files struct {
	// Objects leaves out those of other projects' kinds.
	Objects []*Declared
	// Findings are about what could not be read.
	Findings []*Finding
	// Loose has the annotations outside any metadata that keyferry knows, as in a chart's values.
	Loose []*LooseAnnotations
	Counts

	excluded       []*regexp.Regexp
	kustomizations kustomizations
	fluxes         []flux
}

// Counts says how much was read.
type Counts struct {
	// Read counts the files. Skipped is those of them that are no manifests, or must be rendered first.
	Read    int `json:"files"`
	Skipped int `json:"skippedFiles"`
	// All counts the objects of any kind.
	All int `json:"objects"`
}

// Read reads files, folders and "-". It fails only if one cannot be opened, or if there is nothing to check.
func Read(paths []string, recursive bool, stdin io.Reader, excluded ...string) (*Files, error) {
	files := &Files{excluded: compileExclusions(excluded), kustomizations: kustomizations{}}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = files.readPipe(stdin)
		} else {
			err = files.walk(path, recursive)
		}
		if err != nil {
			return nil, err
		}
	}
	if files.Read == 0 {
		return nil, errors.New("there are no files to read; in a folder, only .yaml, .yml and .json files are read, and its subfolders only with -R")
	}
	return files, nil
}

// Err returns the first finding that is an error, or nil.
func (f *Files) Err() error {
	if i := slices.IndexFunc(f.Findings, func(finding *Finding) bool { return finding.Severity == Error }); i >= 0 {
		return f.Findings[i].Err()
	}
	return nil
}

func (f *Files) walk(path string, recursive bool) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return f.open(path)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		switch inner := filepath.Join(path, entry.Name()); {
		case err != nil:
		case entry.IsDir() && recursive:
			err = f.walk(inner, recursive)
		case slices.Contains(extensions, filepath.Ext(inner)) && isRegular(inner):
			err = f.open(inner)
		}
	}
	return err
}

// isRegular follows a symbolic link, and is false for one that leads nowhere.
func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (f *Files) open(path string) error {
	f.Read++
	if f.excludes(path) {
		f.Skipped++
		return nil
	}
	if note := renderingNote(path); note != nil {
		f.Skipped++
		f.Findings = append(f.Findings, note)
		f.addKustomization(path)
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	text, err := readText(file)
	if err == nil {
		f.addFile(path, text)
	}
	return errors.Join(err, file.Close())
}

// readPipe takes all that arrives for rendered manifests.
func (f *Files) readPipe(stdin io.Reader) error {
	text, err := readText(stdin)
	if err != nil {
		return err
	}
	piped := parseText("stdin", text, false)
	// Otherwise a check would pass when the command before it has failed.
	if piped.All+len(piped.Findings) == 0 {
		return errors.New("standard input has no objects")
	}
	f.Read++
	f.include(piped.Files)
	return nil
}

func readText(from io.Reader) ([]byte, error) {
	utf8 := transform.NewReader(from, xunicode.BOMOverride(xunicode.UTF8.NewDecoder()))
	return io.ReadAll(io.LimitReader(utf8, maxFileSize+1))
}

// startsObject finds the first field of an object in a file that does not parse.
var startsObject = regexp.MustCompile(`(?m)(^|\r|^\{\s*"?|^\s*")apiVersion"?\s*:`)

// addFile skips what a repository has beside its manifests, such as another tool's settings. Of a chart's values it keeps the annotations.
func (f *Files) addFile(name string, text []byte) {
	if !bytes.Contains(text, []byte("apiVersion")) && !bytes.Contains(text, []byte("metadata")) && !mayHaveAnnotation(text) {
		f.Skipped++
		return
	}
	file := parseText(name, text, f.kustomizations.listAsPatch(name))
	if file.hasManifest || file.isBroken && startsObject.Match(text) {
		f.include(file.Files)
		return
	}
	f.Loose = append(f.Loose, file.Loose...)
	if len(file.Loose) == 0 {
		f.Skipped++
	}
}

func (f *Files) include(other Files) {
	f.Objects = append(f.Objects, other.Objects...)
	f.Findings = append(f.Findings, other.Findings...)
	f.Loose, f.fluxes = append(f.Loose, other.Loose...), append(f.fluxes, other.fluxes...)
	f.All += other.All
}

// parsedText is one file, which may be no manifest.
type parsedText struct {
	Files
	// hasManifest says that a document looks like an object, even if it is broken.
	hasManifest bool
	// isBroken says that a document is not YAML.
	isBroken bool
	// isPatch says that kustomize merges the file into other objects.
	isPatch bool
}

func parseText(name string, text []byte, isPatch bool) *parsedText {
	file := &parsedText{isPatch: isPatch}
	for d, broken := range split(name, text) {
		if broken == nil {
			file.add(d, header{})
		} else {
			file.Findings, file.isBroken = append(file.Findings, broken), true
		}
	}
	return file
}
