//go:build linux

package lab

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Options shape a lab. The zero value gives three nodes and no kube-proxy.
type Options struct {
	// Nodes is how many nodes there are; 3 if zero.
	Nodes int
	// KubeProxy runs kube-proxy on each node. Fetch and Connect need it; WhoHas and Ping do not.
	KubeProxy bool
	// IPTablesOn names the nodes whose kube-proxy is in iptables mode, not nftables mode. Name IPTables in Main.
	IPTablesOn []string
	// APIOn names the node that runs etcd and the API server, in place of the control host.
	APIOn string
	// Bare leaves the cluster empty and gives purelb an administrator's rights. Otherwise the cluster starts
	// with what `purelb manifests --no-daemonset` prints, purelb has only those rights, and the test fails
	// if the API server refuses it anything.
	Bare bool
	// Enable adds the rights and CRDs of optional features, as `purelb manifests --enable` does: "metallb",
	// "metallb-config" or "ucloud". The daemons still need their flags.
	Enable []string
	// ExpectRefusals is for tests that take a right away on purpose.
	ExpectRefusals bool
	// Subnet is the LAN's IPv4 subnet; 192.168.1.0/24 if empty. 192.168.0.0/16 makes room for thousands of
	// addresses, and moves the hosts to 192.168.0.x.
	Subnet string
}

// Lab is a cluster, its network, and the hosts around it.
type Lab struct {
	*Cluster

	LAN     *Network
	Router  *Host
	Control *Host
	Client  *Host
	Nodes   []*Node

	options Options
	dir     string
	fabric  *Host // holds the bridges

	mu       sync.Mutex
	hosts    []*Host
	networks []*Network
	ports    []*Port
	logs     []string
}

// New starts a lab, without purelb, that lasts until t ends.
func New(t T, options Options) *Lab {
	t.Helper()
	l := newHosts(t, options)
	apiHost := l.Control
	if options.APIOn != "" {
		apiHost = l.Node(options.APIOn).Host
	}
	l.Cluster = l.newCluster(t, apiHost)
	for _, n := range l.Nodes {
		n.join(t)
	}
	if !options.Bare {
		l.Install(t, options.Enable...)
	}
	return l
}

func newHosts(t T, options Options) *Lab {
	t.Helper()
	if programs == nil {
		t.Fatalf("lab: call lab.Main from TestMain, or lab.Enter from main")
	}
	watchSources(t)
	dir, err := os.MkdirTemp(scratch, "lab")
	Must(t, err)
	l := &Lab{options: options, dir: dir}
	t.Cleanup(func() { l.close(t) })

	l.fabric = l.NewHost(t, "fabric")
	l.Router = l.NewHost(t, "router")
	l.Router.atBoot(t, l.Router.forward)
	l.LAN = l.AddNetwork(t, "lan", cmp.Or(options.Subnet, "192.168.1.0/24"), "2001:db8:1::/64")
	l.Control = l.LAN.AddHost(t, "control", 2)
	l.Control.atBoot(t, l.Control.serveBackend)
	l.Client = l.LAN.AddHost(t, "client", 100)
	for i := range cmp.Or(options.Nodes, 3) {
		l.newNode(t, l.LAN, "node-"+string(rune('a'+i)), 11+i)
	}
	return l
}

// Node returns the node with that name, or nil.
func (l *Lab) Node(name string) *Node {
	for _, n := range l.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// Others returns every node but those given.
func (l *Lab) Others(except ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(l.Nodes), func(n *Node) bool { return slices.Contains(except, n) })
}

// StartAll starts purelb on every node, as `purelb all` if there are no arguments, and waits until all are ready.
func (l *Lab) StartAll(t T, args ...string) {
	t.Helper()
	for _, n := range l.Nodes {
		n.Purelb.Start(t, args...)
	}
	for _, n := range l.Nodes {
		n.Purelb.WaitReady(t)
	}
}

// StopAll stops purelb on every node, with SIGTERM.
func (l *Lab) StopAll(t T) {
	t.Helper()
	for _, n := range l.Nodes {
		n.Purelb.Stop(t)
	}
}

// WriteFile writes a file that every host can read, and returns its path.
func (l *Lab) WriteFile(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(l.dir, "files", name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (l *Lab) close(t T) {
	for _, h := range slices.Backward(l.hosts) {
		h.halt()
	}
	for _, h := range l.hosts {
		h.release()
	}
	for _, path := range l.logs {
		if strings.Contains(filepath.Base(path), "purelb") {
			checkOutput(t, filepath.Base(path), readLog(path))
		}
	}
	if l.Cluster != nil && !l.options.ExpectRefusals {
		l.checkRights(t)
	}
	l.reportLogs(t)
	Must(t, os.RemoveAll(l.dir))
}

// checkOutput fails the test if what purelb printed holds a race report or a crash.
func checkOutput(t T, source, output string) {
	t.Helper()
	for _, mark := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if i := strings.Index("\n"+output, mark); i >= 0 {
			t.Errorf("%s:\n%.6000s", source, ("\n" + output)[i:])
		}
	}
}

func (l *Lab) reportLogs(t T) {
	if dir := os.Getenv("LAB_LOGS"); dir != "" {
		dir = filepath.Join(dir, t.Name())
		Must(t, os.MkdirAll(dir, 0o755))
		for _, path := range l.logs {
			Must(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), []byte(readLog(path)), 0o644))
		}
		return
	}
	if !t.Failed() {
		return
	}
	for _, path := range l.logs {
		switch name := filepath.Base(path); {
		case strings.Contains(name, "purelb"):
			t.Logf("--- end of %s\n%s", name, tail(readLog(path), 30))
		case !strings.Contains(name, "kube-") && !strings.Contains(name, "etcd"):
			t.Logf("--- end of %s\n%s", name, tail(readLog(path), 10))
		}
	}
	t.Logf("set LAB_LOGS to a directory to keep every log in full")
}

// readLog returns what a log holds so far. One that does not exist yet is empty.
func readLog(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func tail(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Mend ends every fault of the LAN, and brings back each node, its cable and its daemon, and the API server. It
// lets the subtests of one lab go on after one has failed halfway.
func (l *Lab) Mend(t T) {
	t.Helper()
	l.LAN.Heal(t)
	l.LAN.Thaw(t)
	for _, n := range l.Nodes {
		if n.off {
			n.PowerOn(t)
		}
		n.CableIn(t)
	}
	l.HealAPI(t)
	if !l.apiserver.Running() {
		l.StartAPI(t)
	}
	for _, n := range l.Nodes {
		if n.Purelb.Process != nil && n.Purelb.Running() {
			n.Purelb.Resume(t)
		} else {
			n.Purelb.Start(t)
		}
		n.Purelb.WaitReady(t)
	}
}
