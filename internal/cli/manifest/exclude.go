package manifest

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var globToRegexp = strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`)

// compileExclusions lets a glob match any run of whole parts of a path. So "ansible" and "**/ansible/**" both exclude roles/ansible/main.yaml.
func compileExclusions(globs []string) []*regexp.Regexp {
	var patterns []*regexp.Regexp
	for _, glob := range globs {
		if glob = strings.TrimSpace(glob); glob != "" {
			quoted := regexp.QuoteMeta(strings.ToValidUTF8(filepath.ToSlash(filepath.Clean(glob)), "?"))
			patterns = append(patterns, regexp.MustCompile(`(^|/)`+globToRegexp.Replace(quoted)+`(/|$)`))
		}
	}
	return patterns
}

func (f *Files) excludes(path string) bool {
	path = filepath.ToSlash(filepath.Clean(path))
	return slices.ContainsFunc(f.excluded, func(pattern *regexp.Regexp) bool { return pattern.MatchString(path) })
}
