// Package manifest reads files as kubectl does, and works out what applying them would leave in the cluster.
// A file may hold Secrets, so no error quotes one: an error names the file and the line.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is far above the largest chart's output. Parsing takes many times a file's size in memory.
const maxFileSize = 64 << 20

// extensions are those that kubectl reads in a folder.
var extensions = []string{".json", ".yaml", ".yml"}

// Location is a place in a file.
type Location struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (l Location) String() string {
	name := l.File
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		name = strconv.Quote(name)
	}
	return fmt.Sprintf("%s:%d", name, l.Line)
}

func (l Location) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", l, fmt.Errorf(format, args...))
}

// Files is the Secrets, ConfigMaps and Namespaces of some files, in order.
type Files struct {
	objects []*declared
	// others counts the objects of other kinds.
	others int
}

// Read reads files, folders and "-".
func Read(paths []string, recursive bool, stdin io.Reader) (*Files, error) {
	files := &Files{}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = files.read("stdin", stdin)
		} else {
			err = files.walk(path, recursive)
		}
		if err != nil {
			return nil, err
		}
	}
	// Otherwise a check whose input was never rendered would pass.
	if len(files.objects)+files.others == 0 {
		return nil, errors.New("the files have no objects; in a folder, only .yaml, .yml and .json files are read, and its subfolders only with -R")
	}
	return files, nil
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
		case !entry.IsDir() && slices.Contains(extensions, filepath.Ext(inner)):
			err = f.open(inner)
		}
	}
	return err
}

func (f *Files) open(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.read(path, file), file.Close())
}

func (f *Files) read(name string, from io.Reader) error {
	utf8 := transform.NewReader(from, xunicode.BOMOverride(xunicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(utf8, maxFileSize+1))
	if err != nil {
		return err
	}
	if len(text) > maxFileSize {
		return fmt.Errorf("%q is larger than %d MiB, which is the limit; split it", name, maxFileSize>>20)
	}
	documents, err := split(name, text)
	for _, d := range documents {
		err = cmp.Or(err, f.add(d))
	}
	return err
}

// CheckNamespace fails, as kubectl does, if an object names another namespace than -n.
func (f *Files) CheckNamespace(flag string) error {
	for _, d := range f.objects {
		if flag != "" && d.ref.Namespace != "" && d.ref.Namespace != flag {
			return d.at("metadata", "namespace").errorf("the object is in namespace %s, but -n is %s", d.ref.Namespace, flag)
		}
	}
	return nil
}
