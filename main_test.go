package main

import (
	"os/exec"
	"strings"
	"testing"
)

// Each of these costs megabytes on an edge node, or belongs to tests.
var keptOut = []string{
	"k8s.io/client-go/kubernetes", "k8s.io/client-go/informers", "k8s.io/client-go/tools/leaderelection", "k8s.io/client-go/tools/record",
	"k8s.io/api/apps", "sigs.k8s.io/controller-runtime", "k8s.io/apiextensions-apiserver", "helm.sh", "github.com/google/go-containerregistry",
	"purelb/test", "purelb/deploy/release", "pgregory.net/rapid",
}

func TestWhatTheBinaryLinks(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		path, imports, _ := strings.Cut(strings.TrimSpace(line), " ")
		for _, banned := range keptOut {
			if path == banned || strings.HasPrefix(path, banned+"/") {
				t.Errorf("the binary links %s", path)
			}
		}
		if strings.HasPrefix(path, "purelb") && path != "purelb/bgp" && strings.Contains(imports, "github.com/osrg/gobgp") {
			t.Errorf("%s imports GoBGP, which only package bgp may", path)
		}
	}
}
