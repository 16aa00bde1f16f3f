package manifest

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/keyferry/keyferry/internal/plan"
)

// renderingNote says what to pipe in for a file that kustomize or Helm reads. It returns nil for any other.
func renderingNote(path string) *Finding {
	start := Location{File: path, Line: 1}
	if slices.Contains(kustomizationNames, filepath.Base(path)) {
		return start.Says(Note, plan.NotRendered, "what a kustomization adds or changes is not checked; to check it, pipe the output of kustomize build to -f -")
	}
	for _, folder := range foldersAbove(path) {
		if filepath.Base(folder) == "templates" && isRegular(filepath.Join(folder, "..", "Chart.yaml")) {
			return start.Says(Note, plan.NotRendered, "a chart's templates are not checked; to check them, pipe the output of helm template to -f -")
		}
	}
	return nil
}

func hasTemplateSigns(text []byte) bool {
	return bytes.Contains(text, []byte("{{")) || bytes.Contains(text, []byte("{%"))
}

const encryptedBySOPS = `^ENC\[`

var (
	// placeholder is text that a tool replaces before the object is applied: a variable of Flux or
	// envsubst, a value that SOPS has encrypted, or a path for Argo CD's Vault plugin.
	placeholder = regexp.MustCompile(`\$\{[^}]+\}|` + encryptedBySOPS + `|^<[^<>]+>$`)
	isEncrypted = regexp.MustCompile(encryptedBySOPS).MatchString
	// reference adds what can stand for a name or for base64, and is valid as neither. "_" is a name that kustomize will set.
	reference = regexp.MustCompile(placeholder.String() + `|\{\{.*\}\}|^\$\(?\w+\)?$|^ref\+\w+://|^op://|^_$`)
)
