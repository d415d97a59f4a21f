//go:build linux

package bgp

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/kinds"
	"purelb/test/lab"
)

// cluster is three nodes with a BIRD router, which has one session with each for each family.
type cluster struct {
	*lab.Lab
	bird   *lab.Bird
	client *lab.Host
	web    []netip.Addr
}

const (
	gracefulGlobal = "global: {asn: 64600, gracefulRestart: {enabled: true}}"
	twoNeighbors   = `neighbors:
- config: {neighborAddress: 192.168.1.1, peerAsn: 64700}
- config: {neighborAddress: "2001:db8:1::1", peerAsn: 64700}`
)

func TestClusterWithBIRD(t *testing.T) {
	t.Parallel()
	c := &cluster{Lab: lab.New(t, lab.Options{KubeProxy: true})}
	c.client = c.AddRemoteClient(t)
	var peers []string
	for i, n := range c.Nodes {
		peers = append(peers,
			lab.BirdPeer(fmt.Sprint("v4_", i), n.IPv4, external+"graceful restart on;"),
			lab.BirdPeer(fmt.Sprint("v6_", i), n.IPv6, external+"graceful restart on;"))
	}
	c.Router.Run(t, "bird", "-p", "-c", c.WriteFile(t, "manual.conf", manualBlock(t, "bird")))
	c.bird = c.Router.StartBird(t, peers...)
	c.StartAll(t)
	c.Apply(t, routedGroup)
	c.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
	c.web = c.WaitAddresses(t, "web", 2)

	t.Run("addresses without BGP", c.withoutBGP)
	lab.Step(t, "three next hops for each family", c.equalCost)
	t.Run("a false alarm breaks no connection", c.falseAlarm)
	t.Run("Local policy", c.localPolicy)
	t.Run("drained and excluded nodes", c.drainedAndExcluded)
	t.Run("an aggregate over ranges", c.aggregate)
	t.Run("interface settings", c.interfaceSettings)
	t.Run("policies", c.policies)
	t.Run("bad and surplus objects", c.badObjects)
	t.Run("rolling restart", func(t *testing.T) { restartAll(t, c.Lab, c.client, c.web, 2) })
	t.Run("API outage", c.outage)
	t.Run("host shutdown", c.shutdown)
	t.Run("deleting the configuration", c.deleteConfiguration)
}

func waitOn(t *testing.T, n *lab.Node, link string, prefix netip.Prefix) (found lab.Address) {
	t.Helper()
	lab.Eventually(t, n.Name+" has the address", func() error {
		found = n.Addresses(t)[prefix.Addr()]
		if found.Link != link || found.Prefix != prefix {
			return fmt.Errorf("it has %+v, want %s on %q", found, prefix, link)
		}
		return nil
	})
	return found
}

func waitOff(t *testing.T, n *lab.Node, addr netip.Addr) {
	t.Helper()
	lab.Eventually(t, n.Name+" drops the address", func() error {
		if n.Has(t, addr) {
			return fmt.Errorf("it still has %s", addr)
		}
		return nil
	})
}

func (c *cluster) withoutBGP(t *testing.T) {
	a := c.Nodes[0]
	for _, n := range c.Nodes {
		for _, addr := range c.web {
			if found := waitOn(t, n, "kube-lb0", host(addr)); found.Flags&unix.IFA_F_PERMANENT == 0 || found.Flags&unix.IFA_F_TENTATIVE != 0 {
				t.Errorf("%s has flags %#x, want it permanent and usable", addr, found.Flags)
			}
		}
	}
	c.WaitEvent(t, "web", "AnnouncingNonLocal")
	lab.Eventually(t, "the announced metric counts both addresses", func() error {
		if got := a.Purelb.Metric(t, "purelb_lbnodeagent_announced", `service="default/web"`); got != 2 {
			return fmt.Errorf("it counts %v", got)
		}
		return nil
	})
	a.Run(t, "ip", "address", "del", host(c.web[0]).String(), "dev", "kube-lb0")
	waitOn(t, a, "kube-lb0", host(c.web[0]))
	a.Run(t, "ip", "link", "del", "kube-lb0")
	waitOn(t, a, "kube-lb0", host(c.web[1]))

	if _, err := nodeStatus(c.Lab, a); !apierrors.IsNotFound(err) {
		t.Errorf("a node without peers has a status (error %v)", err)
	}
	a.Listen(t, 179).Close() // The port is free for a site's own daemon.
}

func (c *cluster) equalCost(t *testing.T) {
	configure(t, c.Lab, gracefulGlobal, twoNeighbors)
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	reachAll(t, c.Lab, c.client, c.web)
	for _, r := range c.bird.Routes(t) {
		if r.Attributes["as_path"] != "64600" || r.Attributes["origin"] != "IGP" || r.Attributes["large_community"] != "" {
			t.Errorf("route %+v has attributes that nobody asked for", r)
		}
	}
	// Each node must have written its last status before the cluster counts as idle.
	for _, n := range c.Nodes {
		s := waitStatus(t, c.Lab, n, "both routes are sent, and it outbids", func(s *bgpv1.NodeStatus) bool {
			return s.Healthy && s.Neighbors[0].PrefixesSent == 1 && s.Neighbors[1].PrefixesSent == 1 &&
				meta.IsStatusConditionTrue(s.Conditions, bgpv1.ConditionOutbidding) && s.RIB != nil && len(s.RIB.LocalRoutes) == 2 &&
				slices.Equal(s.RIB.LocalRoutes[0].AdvertisedTo, []string{"192.168.1.1"}) && len(s.RIB.LocalRoutes[1].AdvertisedTo) == 1
		})
		if s.RouterID != n.IPv4.String() || s.RouterIDSource != "node-ipv4" || s.NetlinkImport.TotalImported != 2 || !s.NetlinkImport.ImportedAddresses[0].InRIB {
			t.Errorf("status %+v, imports %+v", s, s.NetlinkImport)
		}
	}
	a := c.Nodes[0]
	if up, sent := a.Purelb.Metric(t, "purelb_bgp_session_up"), a.Purelb.Metric(t, "purelb_bgp_prefixes_sent"); up != 2 || sent != 2 {
		t.Errorf("metrics count %v sessions and %v prefixes, want 2 and 2", up, sent)
	}
	lab.Eventually(t, "the configuration counts the sessions", func() error {
		if obj := waitCondition(t, c.Lab, defaultConfig, "Ready", metav1.ConditionTrue, "ReconcileSuccess"); obj.Status.EstablishedNeighbors != 6 {
			return fmt.Errorf("status %+v", obj.Status)
		}
		return nil
	})

	since := time.Now()
	lab.Consistently(t, 3*time.Second, "nothing changes", through(c.Lab, host(c.web[0]), c.Nodes...))
	for _, w := range c.Writes(t, since) {
		if strings.HasPrefix(w.Resource, "bgpnodestatuses") || strings.HasPrefix(w.Resource, "configs") {
			t.Errorf("an idle cluster wrote: %v", w)
		}
	}
}

// falseAlarm makes two nodes take each other for dead. The third has no agent to take up their MED, so the router
// moves its connections for as long as the test needs.
func (c *cluster) falseAlarm(t *testing.T) {
	a, b, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	var connections []lab.Connection
	for _, addr := range slices.Repeat(c.web, 9) {
		connections = append(connections, c.client.Connect(t, addr))
	}
	last.Purelb.Stop(t)
	c.LAN.Partition(t, lab.Hosts(a), lab.Hosts(b))
	waitThrough(t, c.Lab, c.web, a, b)
	c.LAN.Heal(t)
	wantAlive(t, connections)
	last.Purelb.Start(t)
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	wantAlive(t, connections)
	waitHealthy(t, c.Lab, last, 2)
}

func (c *cluster) localPolicy(t *testing.T) {
	a, b := c.Nodes[0], c.Nodes[1]
	c.CreateService(t, lab.Service{Name: "local", Families: lab.DualStack, Local: true, On: []*lab.Node{a}})
	addrs := c.WaitAddresses(t, "local", 2)
	waitThrough(t, c.Lab, addrs, a)
	c.SetEndpoints(t, "local", b)
	waitThrough(t, c.Lab, addrs, b)
	waitOff(t, a, addrs[0])
	if page := c.client.WaitFetch(t, addrs[0]); page.Backend != b.Name || page.From != c.client.IPv4 {
		t.Errorf("got %+v, want node-b to see the client's own address", page)
	}
	c.DeleteService(t, "local")
	waitThrough(t, c.Lab, addrs)
	waitOff(t, b, addrs[1])
}

func (c *cluster) drainedAndExcluded(t *testing.T) {
	a := c.Nodes[0]
	c.CLI(t, "drain", a.Name).OK(t)
	waitThrough(t, c.Lab, c.web, c.Others(a)...)
	waitOff(t, a, c.web[0])
	c.CLI(t, "undrain", a.Name).OK(t)
	waitThrough(t, c.Lab, c.web, c.Nodes...)

	// One node at a time, so that no agent still has a withdrawal ahead of it when the routes look right.
	const label = "node.kubernetes.io/exclude-from-external-load-balancers"
	for i, n := range c.Nodes[:2] {
		c.Kubectl(t, "label", "node", n.Name, label+"=")
		waitThrough(t, c.Lab, c.web, c.Nodes[i+1:]...)
	}
	c.Kubectl(t, "label", "node", c.Nodes[2].Name, label+"=")
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	c.Kubectl(t, "label", "node", a.Name, label+"-")
	waitThrough(t, c.Lab, c.web, a)
	c.Kubectl(t, "label", "node", "--all", label+"-")
	waitThrough(t, c.Lab, c.web, c.Nodes...)
}

func (c *cluster) aggregate(t *testing.T) {
	group := "apiVersion: purelb.io/v2\nkind: ServiceGroup\nmetadata: {name: wide, namespace: purelb-system}\nspec:\n  remote:\n    v4pools:\n"
	for i := range 4 {
		group += fmt.Sprintf("    - {subnet: 198.18.0.0/22, pool: 198.18.%d.1-198.18.%d.254, aggregation: /22}\n", i, i)
	}
	c.Apply(t, group)
	wide, a := netip.MustParsePrefix("198.18.0.0/22"), c.Nodes[0]
	create := func(s lab.Service) netip.Addr {
		s.Annotations = map[string]string{"purelb.io/service-group": "wide"}
		c.CreateService(t, s)
		return c.WaitAddresses(t, s.Name, 1)[0]
	}
	first, second := create(lab.Service{Name: "first"}), create(lab.Service{Name: "second"})
	pinned := create(lab.Service{Name: "pinned", Local: true, On: []*lab.Node{a}})
	waitOn(t, a, "kube-lb0", netip.PrefixFrom(second, 22))
	lab.Eventually(t, "the aggregate is advertised", through(c.Lab, wide, c.Nodes...))
	waitThrough(t, c.Lab, []netip.Addr{pinned}, a)
	if routes := c.bird.Routes(t, wide, host(first), host(second)); len(routes) != 3 {
		t.Errorf("the router has %+v, want the /22 alone from each node", routes)
	}

	restored := a.Purelb.Metric(t, "purelb_lbnodeagent_address_restorations_total")
	c.DeleteService(t, "first")
	waitOff(t, a, first)
	lab.Consistently(t, 500*time.Millisecond, "the aggregate stays", through(c.Lab, wide, c.Nodes...))
	if !a.Has(t, second) || a.Purelb.Metric(t, "purelb_lbnodeagent_address_restorations_total") != restored {
		t.Error("the second address left the interface with the first")
	}
	c.DeleteService(t, "second")
	lab.Eventually(t, "the aggregate goes with its last address", through(c.Lab, wide))
	c.DeleteService(t, "pinned")
}

func (c *cluster) interfaceSettings(t *testing.T) {
	a := c.Nodes[0]
	unchanged := watchRouter(t, c.Lab, c.web)
	c.Apply(t, `
apiVersion: purelb.io/v2
kind: LBNodeAgent
metadata: {name: default, namespace: purelb-system}
spec: {local: {dummyInterface: vips0, addressConfig: {dummyInterface: {validLifetime: 600, preferredLifetime: 500, noPrefixRoute: true}}}}`)
	for _, addr := range c.web {
		found := waitOn(t, a, "vips0", host(addr))
		if found.Valid > 600*time.Second || found.Valid <= 500*time.Second || found.Preferred > 500*time.Second || found.Flags&unix.IFA_F_NOPREFIXROUTE == 0 {
			t.Errorf("got %+v, want the configured lifetimes and flag", found)
		}
	}
	c.Kubectl(t, "delete", "lbnodeagent", "-n", lab.Namespace, "default")
	for _, n := range c.Nodes {
		waitOn(t, n, "kube-lb0", host(c.web[0]))
	}
	unchanged()
}

// sessions returns the router's view of when each session last changed.
func (c *cluster) sessions(t *testing.T) (times []string) {
	for line := range strings.Lines(c.bird.Ask(t, "show protocols")) {
		if f := strings.Fields(line); len(f) > 5 && f[1] == "BGP" {
			times = append(times, f[0]+" "+f[5])
		}
	}
	for _, n := range c.Nodes {
		times = append(times, fmt.Sprint(strings.Count(n.Purelb.Log(), "BGP session is up")))
	}
	return times
}

func (c *cluster) policies(t *testing.T) {
	c.CreateService(t, lab.Service{Name: "private"})
	private := c.WaitAddresses(t, "private", 1)
	waitThrough(t, c.Lab, private, c.Nodes...)
	before, med := c.sessions(t), c.bird.Routes(t, host(c.web[0]))[0].Attributes["med"]
	configure(t, c.Lab, fmt.Sprintf(`
global: {asn: 64600, gracefulRestart: {enabled: true}, applyPolicy: {exportPolicy: {policies: [everyone]}}}
definedSets:
- {name: public, type: prefix, prefixes: [{ipPrefix: %s}]}
policyDefinitions:
- name: everyone
  statements: [{name: tag, conditions: {}, actions: {routeAction: accept, community: {type: add, communities: ["64600:1"]}}}]
- name: public-only
  statements:
  - name: tag
    conditions: {prefixSet: {name: public}}
    actions: {routeAction: accept, community: {type: add, communities: ["64600:10"]}, med: {type: replace, value: 50}, asPrepend: {asn: 64600, repeat: 2}}
neighbors:
- config: {neighborAddress: 192.168.1.1, peerAsn: 64700, description: edited}
  applyPolicy: {exportPolicy: {policies: [public-only], defaultAction: reject}}
- config: {neighborAddress: "2001:db8:1::1", peerAsn: 64700}
- config: {neighborAddress: 192.168.1.100, peerAsn: 64800}`, host(c.web[0])))
	waitThrough(t, c.Lab, private)
	c.waitAttributes(t, c.web[0], map[string]string{"community": "(64600,1) (64600,10)", "med": "50", "as_path": "64600 64600 64600", "large_community": ""})
	c.waitAttributes(t, c.web[1], map[string]string{"community": "(64600,1)", "med": "", "as_path": "64600"})
	waitCause(t, c.Lab, c.Nodes[0], "connection refused")
	waitNoOutbidding(t, c.Lab, c.Nodes[0], "PolicySetsMED")

	configure(t, c.Lab, gracefulGlobal, twoNeighbors)
	waitThrough(t, c.Lab, private, c.Nodes...)
	// The MED returns too, and the next step must not see the router's routes follow it.
	for _, addr := range c.web {
		c.waitAttributes(t, addr, map[string]string{"community": "", "as_path": "64600", "med": med})
	}
	waitThrough(t, c.Lab, c.web, c.Nodes...)
	if after := c.sessions(t); !slices.Equal(before, after) {
		t.Errorf("a new policy or peer reset a session: %v became %v", before, after)
	}
}

func (c *cluster) waitAttributes(t *testing.T, addr netip.Addr, want map[string]string) {
	t.Helper()
	waitRoutes(t, c.bird, host(addr), len(c.Nodes), want)
}

// waitRoutes waits until BIRD has that many paths to a prefix, all with these attributes.
func waitRoutes(t *testing.T, bird *lab.Bird, prefix netip.Prefix, count int, want map[string]string) {
	t.Helper()
	lab.Eventually(t, "the router has the paths to "+prefix.String(), func() error {
		routes := bird.Routes(t, prefix)
		ok := len(routes) == count
		for _, r := range routes {
			for name, value := range want {
				ok = ok && r.Attributes[name] == value
			}
		}
		if !ok {
			return fmt.Errorf("it has %+v, want %d with %v", routes, count, want)
		}
		return nil
	})
}

func (c *cluster) badObjects(t *testing.T) {
	before := c.sessions(t)
	unchanged := watchRouter(t, c.Lab, c.web)
	rival := []string{"global: {asn: 1}", "neighbors: [{config: {neighborAddress: 192.168.1.100, peerAsn: 2}}]"}
	c.Apply(t, configuration(lab.Namespace, "second", rival...)+"---\n"+configuration("default", "elsewhere", rival...))
	waitCondition(t, c.Lab, lab.Namespace+"/second", "Ready", metav1.ConditionFalse, "purelb-system/default is older")
	waitCondition(t, c.Lab, "default/elsewhere", "Ready", metav1.ConditionFalse, "counts only in namespace")
	c.Kubectl(t, "patch", "bgpconfig", "-n", lab.Namespace, "second", "--type=merge", "-p", `{"metadata":{"finalizers":["bgp.purelb.io/finalizer"]}}`)
	c.Kubectl(t, "delete", "bgpconfig", "-n", lab.Namespace, "second", "--timeout=50s")

	configure(t, c.Lab, gracefulGlobal, twoNeighbors, "  timers: {config: {minimumAdvertisementInterval: 5}}",
		"- config: {neighborAddress: 192.168.1.100, peerAsn: 2, peerGroup: nobody}", "vrfs: [{name: red}]")
	waitCondition(t, c.Lab, defaultConfig, "Supported", metav1.ConditionFalse, "spec.vrfs[0]", "spec.neighbors[1].timers.config.minimumAdvertisementInterval")
	c.WaitEvent(t, defaultConfig, "PeerGroupMissing", `"nobody"`)

	// The bad edit stays for the next steps, which restart every agent and controller.
	configure(t, c.Lab, gracefulGlobal, "neighbors: [{config: {neighborAddress: 192.168.1.300, peerAsn: 64700}}]")
	waitCondition(t, c.Lab, defaultConfig, "Ready", metav1.ConditionFalse, "ConfigurationInvalid", "spec.neighbors[0].config.neighborAddress", "192.168.1.300", "last good version")
	if after := c.sessions(t); !slices.Equal(before, after) {
		t.Errorf("a session was reset: %v became %v", before, after)
	}
	unchanged()
}

func (c *cluster) outage(t *testing.T) {
	a := c.Nodes[0]
	unchanged := watchRouter(t, c.Lab, c.web)
	c.StopAPI(t)
	a.Purelb.Kill(t)
	a.Purelb.Start(t)
	lab.Eventually(t, "the sessions come back without the API server", func() error {
		if n := strings.Count(a.Purelb.Log(), "BGP session is up"); n != 2 {
			return fmt.Errorf("%d are up", n)
		}
		return nil
	})
	lab.Consistently(t, 3*time.Second, "the routes stay", through(c.Lab, host(c.web[1]), c.Nodes...))
	waitOn(t, a, "kube-lb0", host(c.web[0]))
	reachAll(t, c.Lab, c.client, c.web)
	c.StartAPI(t)

	c.CreateService(t, lab.Service{Name: "later"})
	waitThrough(t, c.Lab, c.WaitAddresses(t, "later", 1), c.Nodes...)
	unchanged()
}

// shutdown shows that graceful restart does not keep a host's routes when the host itself goes.
func (c *cluster) shutdown(t *testing.T) {
	last := c.Nodes[2]
	last.Purelb.Signal(t, syscall.SIGUSR1)
	last.Purelb.WaitLog(t, "the host is shutting down") // Two signals at once may arrive in either order.
	last.Purelb.Stop(t)
	waitThrough(t, c.Lab, c.web, c.Others(last)...)
	waitOff(t, last, c.web[0])
}

func (c *cluster) deleteConfiguration(t *testing.T) {
	a := c.Nodes[0]
	if err := kinds.BGPConfigurations.In(c.Kube, lab.Namespace).Delete(t.Context(), "default", ""); err != nil {
		t.Fatal(err)
	}
	waitThrough(t, c.Lab, c.web)
	lab.Eventually(t, "the node's status goes", func() error {
		if _, err := nodeStatus(c.Lab, a); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is still there (error %w)", err)
		}
		return nil
	})
	waitOn(t, a, "kube-lb0", host(c.web[0]))
	lab.Eventually(t, "the port is free", func() error {
		return a.Do(func() error {
			listener, err := net.Listen("tcp", ":179")
			if err != nil {
				return err
			}
			return listener.Close()
		})
	})
}
