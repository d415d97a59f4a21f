package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers is the architecture: what each folder, with its subfolders, may import. A subfolder with a row of
// its own follows that row. An entry ending in "/..." includes subfolders. Every folder may import its own
// subfolders and internal/base.
var layers = map[string]layer{
	".": {ours: "internal/cli"},

	"allocator": {ours: "internal/model internal/model/marks", kubernetes: types},
	"election":  {},
	"announcer": {},
	"bgp":       {ours: "announcer crds/bgpv1", kubernetes: types},
	"netbox":    {},
	"dhcp":      {},
	"systemd":   {},
	"deploy":    {},
	"crds":      {kubernetes: types},

	"internal/base":        {},
	"internal/kube":        {ours: "internal/model/marks", kubernetes: client},
	"internal/kinds":       {ours: "internal/kube crds/...", kubernetes: types},
	"internal/model":       {ours: "bgp/... crds/...", kubernetes: types},
	"internal/model/marks": {ours: "election dhcp", kubernetes: types},
	"internal/model/read":  {ours: "internal/model internal/model/marks internal/kinds internal/kube bgp/... netbox crds/...", kubernetes: types},
	"internal/placement":   {ours: "internal/model internal/model/marks election announcer dhcp", kubernetes: types},

	"internal/configwatch": {ours: api + " internal/ops/install", kubernetes: client},
	"internal/controller":  {ours: api + " allocator netbox election dhcp", kubernetes: client},

	"internal/agent":        {ours: api + " internal/placement election announcer dhcp bgp/...", kubernetes: client},
	"internal/agent/local":  {ours: "internal/agent/state internal/placement internal/model election announcer"},
	"internal/agent/nft":    {ours: "announcer"},
	"internal/agent/outbid": {ours: "internal/model/marks election bgp"},
	"internal/agent/remote": {ours: "internal/agent/state internal/agent/outbid internal/placement internal/model internal/model/marks election announcer bgp/... crds/bgpv1"},
	"internal/agent/state":  {ours: "internal/agent/outbid election announcer dhcp bgp/..."},

	"internal/daemon":      {ours: api + " internal/configwatch internal/controller/... internal/agent/... internal/ops/install systemd", kubernetes: client},
	"internal/ops":         {ours: api + " internal/placement internal/configwatch allocator election announcer dhcp bgp/... deploy", kubernetes: client},
	"internal/ops/cleanup": {ours: "internal/agent/state internal/agent/nft announcer bgp/..."},
	"internal/cli":         {ours: api + " internal/daemon internal/agent/controlplane internal/ops/... netbox deploy", kubernetes: client},
}

// api is what it takes to read and write our objects.
const api = "internal/kube internal/kinds internal/model/... crds/..."

type layer struct {
	ours       string
	kubernetes access
}

// access says how much of Kubernetes' libraries a layer may import.
type access int

const (
	none access = iota
	types
	client
)

func accessFor(imported string) access {
	switch {
	case within(imported, "k8s.io/client-go"):
		return client
	case within(imported, "k8s.io/apimachinery/pkg/util/wait"): // Poll loops, which know nothing of the API.
		return none
	case within(imported, "k8s.io/api"), within(imported, "k8s.io/apimachinery"):
		return types
	}
	return none
}

func TestImportsFollowTheLayers(t *testing.T) {
	for path, imports := range linkedPackages(t) {
		if !within(path, "purelb") {
			continue
		}
		folder, home := inModule(path), ""
		for name := range layers {
			if within(folder, name) && len(name) > len(home) {
				home = name
			}
		}
		if home == "" {
			t.Errorf("%s has no row in the table of layers", folder)
			continue
		}
		allowed := append(strings.Fields(layers[home].ours), home+"/...", "internal/base/...")
		for _, imported := range imports {
			matches := func(entry string) bool {
				parent, withSubfolders := strings.CutSuffix(entry, "/...")
				return inModule(imported) == parent || withSubfolders && within(inModule(imported), parent)
			}
			switch {
			case within(imported, "purelb") && !slices.ContainsFunc(allowed, matches), accessFor(imported) > layers[home].kubernetes:
				t.Errorf("%s may not import %s", folder, imported)
			case within(imported, "github.com/osrg/gobgp") && home != "bgp":
				t.Errorf("%s imports GoBGP, which only bgp may", folder)
			}
		}
	}
}

// The table judges direct imports. These packages must not reach the client through others either.
func TestDecisionsAndLoopsHaveNoKubernetesClient(t *testing.T) {
	linked := linkedPackages(t)
	for _, folder := range []string{"allocator", "election", "dhcp", "bgp", "internal/placement", "internal/agent/local", "internal/agent/remote"} {
		for reached := []string{"purelb/" + folder}; len(reached) > 0; reached = reached[1:] {
			for _, imported := range linked[reached[0]] {
				if accessFor(imported) == client {
					t.Fatalf("%s reaches the Kubernetes client through %s", folder, reached[0])
				}
				if within(imported, "purelb") {
					reached = append(reached, imported)
				}
			}
		}
	}
}

// Each of these costs megabytes on an edge node, or belongs to tests.
var keptOut = []string{
	"k8s.io/client-go/kubernetes", "k8s.io/client-go/informers", "k8s.io/client-go/tools/leaderelection", "k8s.io/client-go/tools/record",
	"k8s.io/api/apps", "sigs.k8s.io/controller-runtime", "k8s.io/apiextensions-apiserver", "helm.sh", "github.com/google/go-containerregistry",
	"purelb/test", "purelb/deploy/release", "pgregory.net/rapid",
}

func TestWhatTheBinaryLinks(t *testing.T) {
	for path := range linkedPackages(t) {
		if slices.ContainsFunc(keptOut, func(banned string) bool { return within(path, banned) }) {
			t.Errorf("the binary links %s", path)
		}
	}
}

// linkedPackages returns the imports of each package in the binary.
func linkedPackages(t *testing.T) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[paths[0]] = paths[1:]
	}
	return packages
}

func within(path, parent string) bool { return path == parent || strings.HasPrefix(path, parent+"/") }

func inModule(path string) string {
	if path == "purelb" {
		return "."
	}
	return strings.TrimPrefix(path, "purelb/")
}
