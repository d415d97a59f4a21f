package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// goTool is a program that is built from source, at the version that a go.mod under tools/ pins.
type goTool struct {
	dir    string // holds the go.mod
	module string
	main   string // the program's package, below the module
}

var goTools = map[string]goTool{
	"controller-gen": {"tools", "sigs.k8s.io/controller-tools", "/cmd/controller-gen"},
	"crane":          {"tools", "github.com/google/go-containerregistry", "/cmd/crane"},
	"golangci-lint":  {"tools", "github.com/golangci/golangci-lint/v2", "/cmd/golangci-lint"},
	// etcd has a go.mod of its own because controller-gen requires another version of it.
	"etcd": {"tools/etcd", "go.etcd.io/etcd/server/v3", ""},
}

func (g goTool) build(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	source := filepath.Join(root, g.dir)
	mod, err := os.ReadFile(filepath.Join(source, "go.mod"))
	if err != nil {
		return "", err
	}
	pin := regexp.MustCompile(`\s` + regexp.QuoteMeta(g.module) + ` (v\S+)`).FindSubmatch(mod)
	if pin == nil {
		return "", fmt.Errorf("%s/go.mod does not pin %s", g.dir, g.module)
	}
	dir, err := cached(name+"-"+string(pin[1]), func(dir string) error {
		progress("Building %s %s (once; it takes a minute or two)", name, pin[1])
		return run(source, "go", "build", "-o", filepath.Join(dir, name), g.module+g.main)
	})
	return filepath.Join(dir, name), err
}
