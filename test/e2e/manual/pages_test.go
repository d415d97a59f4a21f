//go:build linux

// Package manual keeps the README and docs/ in step with the code.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "helm") }

// pages returns the text of each page by its path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	top, _ := filepath.Glob(filepath.Join(lab.Root(t), "*.md"))
	docs, _ := filepath.Glob(filepath.Join(lab.Root(t), "docs", "*.md"))
	texts := map[string]string{}
	for _, path := range append(top, docs...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

// manual joins the pages with these file names, or all if there is none.
func manual(t *testing.T, files ...string) (all string) {
	t.Helper()
	for path, text := range pages(t) {
		if len(files) == 0 || slices.Contains(files, filepath.Base(path)) {
			all += text + "\n"
		}
	}
	return all
}

// defined returns what stands in backquotes in the first column of the tables whose heading starts with one of these.
func defined(t *testing.T, text string, headings ...string) (terms []string) {
	t.Helper()
	table := regexp.MustCompile(`(?m)^\| (?:` + strings.Join(headings, "|") + `)\b.*\n\|-.*\n((?:\|.*\n)+)`)
	for _, rows := range matches(table, text) {
		for row := range strings.Lines(rows) {
			terms = append(terms, matches(quoted, strings.Split(row, "|")[1])...)
		}
	}
	if len(terms) == 0 {
		t.Fatalf("no table has one of the headings %q", headings)
	}
	return terms
}

var quoted = regexp.MustCompile("`([^`]+)`")

// matches returns the last group of each match, or the whole match if there is no group.
func matches(pattern *regexp.Regexp, text string) (all []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, match[len(match)-1])
	}
	return all
}

// wantAll reports each of names that is not among those of holder.
func wantAll(t *testing.T, holder string, has, names []string) {
	t.Helper()
	if len(names) == 0 {
		t.Fatalf("found nothing to look for in %s", holder)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !slices.Contains(has, name) {
			t.Errorf("%s lacks %s", holder, name)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	notInAnchors := regexp.MustCompile(`[^-a-z0-9 _]`)
	for path, text := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), link[1])
			if link[1] == "" {
				target = path
			}
			anchors := []string{""}
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(all[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
			}
			if _, err := os.Stat(target); err != nil || !slices.Contains(anchors, link[2]) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(path), link[0])
			}
		}
	}
}
