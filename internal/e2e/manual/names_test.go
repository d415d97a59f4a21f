//go:build linux

// Package manual keeps the README and docs/ in step with the code.
package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"purelb/crds"
	"purelb/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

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

func wholeManual(t *testing.T) (all string) {
	for _, text := range pages(t) {
		all += text
	}
	return all
}

// names is what the product's source spells out.
type names struct{ metrics, keys, reasons []string }

var (
	metricName = regexp.MustCompile(`\b(?:purelb|k8gobgp)_[a-z][a-z0-9_]*[a-z0-9]\b`)
	ourKey     = regexp.MustCompile(`^purelb\.io/[a-z][-a-zA-Z0-9]+$`)
	reasonName = regexp.MustCompile(`^[A-Z][a-z]*([A-Z0-9][a-z]*)*$`)
	reasonUse  = regexp.MustCompile(`^(reason[A-Z]\w*|Warn|Normal|warn)$`)
)

func sourceNames(t *testing.T) (found names) {
	t.Helper()
	err := filepath.WalkDir(lab.Root(t), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "lab", "e2e", "bench", "netboxsim", "ulbsim", "release"}, entry.Name()) && path != lab.Root(t) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err == nil {
			ast.Inspect(file, found.visit)
		}
		return err
	})
	if err != nil || len(found.metrics) == 0 || len(found.keys) == 0 || len(found.reasons) == 0 {
		t.Fatalf("reading the source gave %+v, %v", found, err)
	}
	return found
}

func (n *names) visit(node ast.Node) bool {
	var name string
	var values []ast.Expr
	switch node := node.(type) {
	case *ast.BasicLit:
		if text := literal(node); metricName.FindString(text) == text && text != "" {
			n.metrics = append(n.metrics, text)
		} else if ourKey.MatchString(text) {
			n.keys = append(n.keys, text)
		}
	case *ast.ValueSpec:
		name, values = node.Names[0].Name, node.Values
	case *ast.CallExpr:
		if method, ok := node.Fun.(*ast.SelectorExpr); ok {
			name, values = method.Sel.Name, node.Args
		}
	}
	for _, value := range values {
		if reasonUse.MatchString(name) && reasonName.MatchString(literal(value)) {
			n.reasons = append(n.reasons, literal(value))
		}
	}
	return true
}

func literal(e ast.Expr) (text string) {
	if lit, ok := e.(*ast.BasicLit); ok && lit.Kind == token.STRING {
		text, _ = strconv.Unquote(lit.Value)
	}
	return text
}

func TestTheManualNamesEveryMetricAnnotationAndEvent(t *testing.T) {
	manual, source := wholeManual(t), sourceNames(t)
	for _, name := range slices.Concat(source.metrics, source.keys, source.reasons) {
		if !strings.Contains(manual, name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
	for _, name := range metricName.FindAllString(manual, -1) {
		if !slices.Contains(source.metrics, name) {
			t.Errorf("the manual has the metric %s, and the code does not", name)
		}
	}
}

type schema struct {
	Description string            `json:"description"`
	Properties  map[string]schema `json:"properties"`
	Items       *schema           `json:"items"`
}

// walk visits every field but those of Kubernetes' own types.
func (s schema) walk(path string, visit func(path, name string, field schema)) {
	if s.Items != nil {
		s.Items.walk(path, visit)
	}
	for name, field := range s.Properties {
		if slices.Contains([]string{"metadata", "apiVersion", "kind", "matchExpressions", "matchLabels"}, name) {
			continue
		}
		if visit(path+"."+name, name, field); name != "conditions" || field.Items == nil {
			field.walk(path+"."+name, visit)
		}
	}
}

func TestEveryFieldIsExplainedAndInTheManual(t *testing.T) {
	manual := wholeManual(t)
	for _, group := range []string{"purelb.io", "bgp.purelb.io", "metallb.io", "kaas.mirantis.com"} {
		for _, manifest := range crds.Manifests(group) {
			var crd struct {
				Spec struct {
					Names    struct{ Kind string }
					Versions []struct {
						Schema struct{ OpenAPIV3Schema schema }
					}
				}
			}
			if err := yaml.Unmarshal(manifest, &crd); err != nil {
				t.Fatal(err)
			}
			for _, version := range crd.Spec.Versions {
				version.Schema.OpenAPIV3Schema.walk(crd.Spec.Names.Kind, func(path, name string, field schema) {
					if field.Description == "" {
						t.Errorf("kubectl explain has nothing on %s", path)
					}
					if !regexp.MustCompile("[`.{, ]" + name + "[`.\\[}:,]").MatchString(manual) {
						t.Errorf("the manual lacks %s", path)
					}
				})
			}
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
