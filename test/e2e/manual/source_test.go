//go:build linux

package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"purelb/test/lab"
)

// source is what the product's code spells out.
type source struct {
	literals []string
	// reasons are those of Events and conditions.
	reasons []string
	// cloudKeys and metalLBKeys are annotations without their prefix.
	cloudKeys, metalLBKeys []string
}

var (
	reasonName = regexp.MustCompile(`^[A-Z][a-z]*([A-Z0-9][a-z]*)*$`)
	reasonUse  = regexp.MustCompile(`^([rR]eason([A-Z]\w*)?|Warn|WarnAbout|Normal|warn\w*)$`)
	cloudUse   = regexp.MustCompile(`^(ann[A-Z]\w*|oldSpellings)$`)
)

func readSource(t *testing.T) (found source) {
	t.Helper()
	err := filepath.WalkDir(lab.Root(t), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "test", "tools", "release"}, entry.Name()) && path != lab.Root(t) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err == nil {
			ast.Inspect(file, func(node ast.Node) bool { found.visit(file.Name.Name, node); return true })
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func (s *source) visit(pkg string, node ast.Node) {
	switch node := node.(type) {
	case *ast.BasicLit:
		s.literals = append(s.literals, literal(node))
	case *ast.ValueSpec:
		if s.bind(pkg, node.Names[0], node.Values...); pkg == "netbox" { // Its type Reason goes into conditions.
			s.bind(pkg, node.Type, node.Values...)
		}
	case *ast.CallExpr:
		s.bind(pkg, node.Fun, node.Args...)
	case *ast.KeyValueExpr:
		s.bind(pkg, node.Key, node.Value)
	case *ast.AssignStmt:
		for i := range min(len(node.Lhs), len(node.Rhs)) {
			s.bind(pkg, node.Lhs[i], node.Rhs[i])
		}
	}
}

// bind sorts literals by the name of the constant, variable, field or function that gets them.
func (s *source) bind(pkg string, to ast.Expr, values ...ast.Expr) {
	if selector, ok := to.(*ast.SelectorExpr); ok {
		to = selector.Sel
	}
	name, ok := to.(*ast.Ident)
	if !ok {
		return
	}
	for _, value := range values {
		switch text := literal(value); {
		case text == "":
			if table, ok := value.(*ast.CompositeLit); ok {
				s.bind(pkg, name, table.Elts...)
			} else if entry, ok := value.(*ast.KeyValueExpr); ok {
				s.bind(pkg, name, entry.Value)
			}
		case reasonUse.MatchString(name.Name) && reasonName.MatchString(text):
			s.reasons = append(s.reasons, text)
		case pkg == "ucloud" && cloudUse.MatchString(name.Name):
			s.cloudKeys = append(s.cloudKeys, text)
		case pkg == "marks" && name.Name == "annotation":
			s.metalLBKeys = append(s.metalLBKeys, text)
		}
	}
}

// whole returns the literals that pattern matches from end to end.
func (s *source) whole(pattern *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Clone(s.literals), func(text string) bool { return text == "" || pattern.FindString(text) != text })
}

func literal(e ast.Expr) (text string) {
	if lit, ok := e.(*ast.BasicLit); ok && lit.Kind == token.STRING {
		text, _ = strconv.Unquote(lit.Value)
	}
	return text
}
