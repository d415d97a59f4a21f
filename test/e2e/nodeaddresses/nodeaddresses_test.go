//go:build linux

// Package nodeaddresses tests Services on the nodes' own addresses, with a real kube-proxy in both its modes.
package nodeaddresses

import (
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/test/lab"
	"purelb/test/lab/tools"
)

func TestMain(m *testing.M) { lab.Main(m, append(lab.IPTables, tools.Released)...) }

// In site, node b's kube-proxy is in iptables mode, and node c has the first release's agent.
type site struct {
	*lab.Lab
	a, b, c *lab.Node
}

func TestNodeAddresses(t *testing.T) {
	s := site{Lab: lab.New(t, lab.Options{KubeProxy: true, IPTablesOn: []string{"node-b"}})}
	s.a, s.b, s.c = s.Nodes[0], s.Nodes[1], s.Nodes[2]
	for _, n := range s.Nodes {
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "sshd") })}
		listener := n.Listen(t, 22)
		go func() { _ = server.Serve(listener) }() // It ends with the listener.
	}
	s.a.Purelb.Start(t, "all")
	s.b.Purelb.Start(t, "agent", "--metrics-address=:9555")
	s.c.Purelb.Binary = tools.Released
	s.c.Purelb.Start(t, "agent")
	s.group(t, "{}")
	t.Run("specs that are refused", s.badSpecs)
	t.Run("every node serves, and announces nothing", s.serves)
	t.Run("the list follows the nodes", s.followsNodes)
	t.Run("the list follows the endpoints", s.followsEndpoints)
	t.Run("ports", s.ports)
	t.Run("without a controller, an edit takes no port of the nodes", s.noController)
	t.Run("a move to a pool and back", s.moves)
	t.Run("an old controller leaves the list alone", s.oldController)
	t.Run("groups that cannot work", s.badGroups)
}

func (s site) group(t *testing.T, spec string) {
	s.Apply(t, lab.Group(lab.Namespace, "default", "{nodeAddresses: "+spec+"}"))
}

// create makes a dual-stack Service that lasts as long as the step. Each step undoes what it has done, even if it fails.
func (s site) create(t *testing.T, svc lab.Service) {
	svc.Families = lab.DualStack
	s.CreateService(t, svc)
	t.Cleanup(func() {
		s.Kubectl(t, "delete", "service", svc.Name, "--ignore-not-found")
		s.group(t, "{}")
	})
}

// restoreController makes the controller run on node a alone, after a step that has failed without it.
func (s site) restoreController(t *testing.T) {
	if t.Failed() {
		s.c.Purelb.Restart(t, "agent")
		s.a.Purelb.Restart(t, "all")
	}
}

// waitListed waits until a dual-stack Service lists exactly these nodes.
func (s site) waitListed(t *testing.T, name string, nodes ...*lab.Node) (want []netip.Addr) {
	t.Helper()
	for _, n := range nodes {
		want = append(want, n.IPv4, n.IPv6)
	}
	slices.SortFunc(want, netip.Addr.Compare)
	lab.Eventually(t, fmt.Sprint(name, " to list ", want), func() error {
		if got := slices.SortedFunc(slices.Values(lab.Addresses(s.Service(t, name))), netip.Addr.Compare); !slices.Equal(got, want) {
			return fmt.Errorf("it lists %v", got)
		}
		return nil
	})
	return want
}

func waitSSH(t *testing.T, from *lab.Host, addrs ...netip.Addr) {
	t.Helper()
	for _, addr := range addrs {
		lab.Eventually(t, fmt.Sprint(from.Name, " to reach the node's own server on ", addr), func() error {
			page, err := from.Get("http://" + netip.AddrPortFrom(addr, 22).String())
			if err == nil && page != "sshd" {
				err = fmt.Errorf("port 22 says %q", page)
			}
			return err
		})
	}
}

// waitSays runs a command until it exits with code and prints all the words.
func (s site) waitSays(t *testing.T, code int, command string, words ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s to exit with %d and say %q", command, code, words), func() error {
		r := s.CLI(t, strings.Fields(command)...)
		if r.Code != code || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.Stdout, word) }) {
			return fmt.Errorf("it exits with %d and says: %s%s", r.Code, r.Stdout, r.Stderr)
		}
		return nil
	})
}

func onPort(number int32) func(*corev1.Service) {
	return func(svc *corev1.Service) {
		svc.Spec.Ports = svc.Spec.Ports[:1]
		svc.Spec.Ports[0].Port = number
	}
}

func (s site) serves(t *testing.T) {
	s.create(t, lab.Service{Name: "web"})
	addrs := s.waitListed(t, "web", s.Nodes...)
	for _, addr := range addrs {
		s.Client.WaitFetch(t, addr)
	}
	waitSSH(t, s.Client, addrs...)
	s.waitSays(t, 0, "status")
	s.waitSays(t, 0, "inspect default/web", "nodeAddresses", "192.168.1.12 is the own address of node-b")
	s.waitSays(t, 0, "pools", "nodeAddresses")
	s.waitSays(t, 0, "validate")
	lab.Eventually(t, "the group's status", func() error {
		got := s.Kubectl(t, "get", "sg", "default", "-n", lab.Namespace, "-o", "jsonpath={.status.ipam} {.status.announce} {.status.allocatedCount} {.status.addresses[0]}")
		if got != "Nodes None 6 192.168.1.11" {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
	for addr, holders := range s.Holders(t, addrs...) {
		if len(holders) != 1 {
			t.Errorf("%s is on %v", addr, holders)
		}
	}
	for _, e := range s.Events(t, "web") {
		if e.Reason != "AddressAssigned" {
			t.Errorf("unexpected Event %s: %s", e.Reason, e.Message)
		}
	}
}

func (s site) followsNodes(t *testing.T) {
	s.create(t, lab.Service{Name: "nodes"})
	s.waitListed(t, "nodes", s.Nodes...)
	s.Client.WaitFetch(t, s.b.IPv4)
	makeFit := func() {
		s.Kubectl(t, "uncordon", s.a.Name)
		s.CLI(t, "undrain", s.b.Name).OK(t)
		s.c.SetReady(t, corev1.ConditionTrue)
		if !s.a.KubeProxy.Running() {
			s.a.StartKubeProxy(t)
		}
	}
	defer makeFit()
	connection := s.Client.Connect(t, s.b.IPv4)
	lab.Must(t, connection.Check())
	s.Kubectl(t, "cordon", s.a.Name)
	s.waitListed(t, "nodes", s.b, s.c)
	s.c.SetReady(t, corev1.ConditionUnknown)
	s.waitListed(t, "nodes", s.b)
	s.CLI(t, "drain", s.b.Name, "--timeout=0").OK(t)
	s.waitListed(t, "nodes", s.a)
	lab.Must(t, connection.Check())
	s.waitSays(t, 0, "drain "+s.b.Name, "node-b: 1 connection(s) still pass through it")
	makeFit()
	s.group(t, "{nodeSelector: {matchLabels: {kubernetes.io/hostname: node-c}}}")
	s.waitListed(t, "nodes", s.c)
	s.group(t, "{}")
	s.waitListed(t, "nodes", s.Nodes...)

	s.a.KubeProxy.Kill(t)
	s.a.Run(t, "nft", "delete table ip kube-proxy; delete table ip6 kube-proxy")
	s.waitListed(t, "nodes", s.b, s.c)
	makeFit()
	s.waitListed(t, "nodes", s.Nodes...)
}

func (s site) followsEndpoints(t *testing.T) {
	s.create(t, lab.Service{Name: "local", Local: true, NoEndpoints: true})
	s.waitSays(t, 1, "inspect default/local", "no ready endpoint")
	for _, n := range []*lab.Node{s.b, s.a} {
		s.SetEndpoints(t, "local", n)
		for _, addr := range s.waitListed(t, "local", n) {
			s.Client.WaitFetch(t, addr)
		}
	}
}

func (s site) ports(t *testing.T) {
	s.create(t, lab.Service{Name: "first"})
	s.waitListed(t, "first", s.Nodes...)
	s.create(t, lab.Service{Name: "second", Edit: onPort(80)})
	s.WaitEvent(t, "second", "AllocationFailed", "Service default/first has port 80/TCP")
	s.waitSays(t, 1, "inspect default/second", "PENDING", "Service default/first has port 80/TCP")
	s.a.Purelb.Restart(t)
	s.DeleteService(t, "first")
	addrs := s.waitListed(t, "second", s.Nodes...)

	// Were it the API server's port, the controller could open no new connection. It must not need one.
	s.a.Nft(t, `table inet diverted { chain output { type filter hook output priority filter; oifname != lo tcp flags syn drop; }; }`)
	unblock := sync.OnceFunc(func() { s.a.Nft(t, "delete table inet diverted") })
	defer unblock()
	s.EditService(t, "second", onPort(22))
	s.waitListed(t, "second")
	unblock()
	s.WaitEvent(t, "second", "AllocationFailed", "22/TCP for SSH", "allowPorts")
	waitSSH(t, s.Client, addrs...)
	s.EditService(t, "second", onPort(9555))
	s.WaitEvent(t, "second", "AllocationFailed", "9555/TCP for purelb")

	s.EditService(t, "second", onPort(22))
	s.group(t, "{allowPorts: [22]}")
	s.waitListed(t, "second", s.Nodes...)
	doctor := lab.Command{Args: []string{"purelb", "doctor"}, Env: []string{"KUBECONFIG=" + s.Kubeconfig}}
	lab.WantText(t, s.a.Exec(t, doctor).Stdout, "listens on port 22/TCP, but Service default/second")
	s.EditService(t, "second", onPort(80))
	lab.Eventually(t, "doctor to pass", func() error {
		if r := s.a.Exec(t, doctor); r.Code != 0 || !strings.Contains(r.Stdout, "no Service takes a port") {
			return fmt.Errorf("it says: %s", r.Stdout)
		}
		return nil
	})
}

func (s site) noController(t *testing.T) {
	addrs := []netip.Addr{s.a.IPv4, s.a.IPv6, s.b.IPv4, s.b.IPv6} // The first release's agent guards no port.
	waitServed := func(port uint16, want bool) {
		t.Helper()
		for _, addr := range addrs {
			url := "http://" + netip.AddrPortFrom(addr, port).String()
			lab.Eventually(t, fmt.Sprintf("%s to answer: %t", url, want), func() error {
				if page, err := s.Client.Get(url); (err == nil) != want {
					return fmt.Errorf("it gives %q, %w", page, err)
				}
				return nil
			})
		}
	}
	s.create(t, lab.Service{Name: "edited", Edit: onPort(81)})
	waitServed(81, true)
	defer s.restoreController(t)
	s.a.Purelb.Restart(t, "agent")
	s.EditService(t, "edited", onPort(22))
	waitServed(81, false) // kube-proxy has acted on the edit.
	for _, from := range []*lab.Host{s.Client, s.a.Host, s.b.Host} {
		waitSSH(t, from, addrs...)
	}
	s.b.Purelb.Stop(t)
	t.Run("nor while the agent is stopped", func(t *testing.T) { waitSSH(t, s.Client, addrs...) })
	s.b.Purelb.Start(t)

	s.EditService(t, "edited", onPort(82))
	s.a.Purelb.Restart(t, "all")
	waitServed(82, true)
}

func (s site) moves(t *testing.T) {
	s.create(t, lab.Service{Name: "moved"})
	s.waitListed(t, "moved", s.Nodes...)
	s.Apply(t, lab.Group(lab.Namespace, "lan", `{local: {v4pool: {subnet: 192.168.1.0/24, pool: 192.168.1.200/32}, v6pool: {subnet: "2001:db8:1::/64", pool: "2001:db8:1::200/128"}}}`))
	s.Kubectl(t, "annotate", "service", "moved", "purelb.io/service-group=lan")
	vip := s.WaitAddresses(t, "moved", 2)[0]
	s.Client.WaitFetch(t, vip)
	s.Kubectl(t, "annotate", "--overwrite", "service", "moved", "purelb.io/service-group=default")
	s.Client.WaitFetch(t, s.waitListed(t, "moved", s.Nodes...)[0])
	lab.Eventually(t, "the pool's address to go", func() error {
		if holders := s.Holders(t, vip)[vip]; len(holders) > 0 {
			return fmt.Errorf("it is on %v", holders)
		}
		return nil
	})
}

func (s site) oldController(t *testing.T) {
	s.create(t, lab.Service{Name: "old"})
	s.waitListed(t, "old", s.Nodes...)
	defer s.restoreController(t)
	before := s.Service(t, "old").Status
	s.a.Purelb.Restart(t, "agent")
	s.c.Purelb.Restart(t, "all")
	s.WaitEvent(t, "old", "AllocationFailed", "is not in force")
	s.c.Purelb.Restart(t, "agent")
	s.a.Purelb.Restart(t, "all")
	if svc := s.Service(t, "old"); !reflect.DeepEqual(svc.Status, before) {
		t.Errorf("the Service was rewritten: %v, %v", svc.Annotations, svc.Status)
	}
}

func (s site) badSpecs(t *testing.T) {
	for spec, words := range map[string]string{"{nodeAddresses: {}, remote: {}}": "exactly one", "{nodeAddresses: {allowPorts: [0]}}": "allowPorts"} {
		group := lab.Group(lab.Namespace, "bad", spec)
		lab.WantText(t, s.TryApply(t, group).Stderr, words)
		s.waitSays(t, 1, "validate -f "+s.WriteFile(t, "bad.yaml", group), "Not valid")
	}
}

func (s site) badGroups(t *testing.T) {
	s.create(t, lab.Service{Name: "last"})
	s.waitListed(t, "last", s.Nodes...)
	notReady := func(c *metav1.Condition) bool { return c.Status == metav1.ConditionFalse }
	s.Apply(t, lab.Group("default", "tenant", "{nodeAddresses: {allowPorts: [22]}}"))
	s.WaitGroupCondition(t, "default/tenant", "be out of scope", notReady, "counts only in namespace")

	s.group(t, "{nodeSelector: {matchLabels: {edge: typo}}}")
	s.WaitGroupCondition(t, "default", "have no node", notReady, "selects no node")
	s.waitSays(t, 1, "validate", "selects no node")
	s.group(t, "{}")
	s.waitListed(t, "last", s.Nodes...)

	// The interface stands in for IPVS mode, which this kernel may lack.
	s.b.IP(t, "link add kube-ipvs0 type bridge")
	s.WaitGroupCondition(t, "default", "refuse IPVS mode", notReady, "node-b is in IPVS mode")
	s.waitListed(t, "last")
}
