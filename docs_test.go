package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, err := filepath.Glob("docs/*.md")
	fixture.Equal(t, "error", err, nil)
	punctuation := regexp.MustCompile(`[^\w -]`)
	anchorOf := func(heading string) string {
		return strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(heading, "")), " ", "-")
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "e2e/cmd/bench/README.md") {
		for _, link := range fixture.Literals(t, page, `\]\(([^):]+)\)`, "") {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.ContainsFunc(fixture.Literals(t, target, `(?m)^#+ (.*)`, ""), func(heading string) bool { return anchorOf(heading) == anchor }) {
				t.Errorf("%s links to %s, which has no such heading", page, link)
			}
		}
	}
}
