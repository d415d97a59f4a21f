//go:build linux

package bgp

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/test/lab"
)

// single is one node and a BIRD router. Each step configures both afresh.
type single struct {
	*lab.Lab
	node *lab.Node
	bird *lab.Bird
	web  []netip.Addr
}

const (
	plainGlobal  = "global: {asn: 64600}"
	quickRetry   = "timers: {config: {connectRetry: 1}}"
	secretRef    = "authPasswordSecretRef: {name: md5, key: key}"
	routerConfig = "neighborAddress: 192.168.1.1, peerAsn: 64700"
)

// neighbor returns a spec's lines for one neighbor, with these config fields and settings.
func neighbor(config string, settings ...string) string {
	return fmt.Sprintf("neighbors: [{config: {%s}, %s}]", config, strings.Join(settings, ", "))
}

func TestSessionsWithBIRD(t *testing.T) {
	t.Parallel()
	c := &single{Lab: lab.New(t, lab.Options{Nodes: 1})}
	c.node, c.bird = c.Nodes[0], c.Router.StartBird(t)
	c.StartAll(t)
	c.Apply(t, routedGroup)
	c.CreateService(t, lab.Service{Name: "web", Families: lab.DualStack})
	c.web = c.WaitAddresses(t, "web", 2)

	t.Run("another daemon got there first", c.rivalDaemon)
	t.Run("iBGP, 4-byte AS, IPv6 on IPv4", c.internal)
	t.Run("passwords", c.passwords)
	t.Run("causes", c.causes)
	t.Run("link-local", c.linkLocal)
	t.Run("multihop", c.multihop)
	t.Run("the default gateway", c.gateway)
	t.Run("no transit unless a policy asks", c.transit)
	t.Run("malformed messages", c.malformed)
	t.Run("dynamic neighbors", c.dynamic)
	t.Run("an open range is no way round a password", c.openRange)
	t.Run("a restart while both ends dial", c.bothDial)
	t.Run("import", c.netlinkImport)
	t.Run("export", c.netlinkExport)
	t.Run("stopping and cleanup", c.stopAndCleanUp)
}

func (c *single) peerAt(t *testing.T, addr netip.Addr, options string, more ...string) {
	t.Helper()
	c.bird.Configure(t, append(more, lab.BirdPeer("node", addr, options))...)
}

func (c *single) rivalDaemon(t *testing.T) {
	second := netip.MustParseAddr("192.168.1.51")
	c.node.Run(t, "ip", "address", "add", second.String()+"/24", "dev", "eth0")
	const graceful = "graceful restart on;"
	// The router logs a restart only as an event, and does not dial, so that the two daemons never collide.
	c.peerAt(t, c.node.IPv4, external+graceful+"passive on; debug { events };", lab.BirdPeer("second", second, external))
	tor := lab.BirdPeer("tor", c.Router.IPv4, "local 192.168.1.11 as 64600; neighbor as 64700;"+graceful)
	// With no BGPConfiguration, a site's own daemon advertises what is on the interface.
	rival := c.node.StartBird(t, strings.ReplaceAll(tor, "source = RTS_STATIC", `ifname = "kube-lb0"`))
	waitThrough(t, c.Lab, c.web, c.node)
	rival.Configure(t, tor, "protocol static { ipv4; route 10.244.0.0/24 blackhole; }")
	waitThrough(t, c.Lab, c.web)
	pods := netip.MustParsePrefix("10.244.0.0/24")
	waitRoutes(t, c.bird, pods, 1, nil)

	configure(t, c.Lab, plainGlobal, neighbor(routerConfig, quickRetry))
	s := waitCause(t, c.Lab, c.node, "collision")
	if listening := meta.FindStatusCondition(s.Conditions, "Listening"); listening == nil || !strings.Contains(listening.Message, "another program has the port") {
		t.Errorf("the Listening condition is %+v, want it to name the taken port", listening)
	}
	configure(t, c.Lab, plainGlobal, neighbor(routerConfig, quickRetry, "transport: {localAddress: "+second.String()+"}"))
	waitRoutes(t, c.bird, host(c.web[0]), 1, map[string]string{"next_hop": second.String()})
	if log := c.bird.Log(); strings.Contains(log, "graceful restart") || !strings.Contains(rival.Ask(t, "show protocols tor"), "Established") {
		t.Errorf("the other daemon's session was disturbed; the router says:\n%s", log)
	}

	configure(t, c.Lab, plainGlobal, neighbor(routerConfig, quickRetry))
	waitCause(t, c.Lab, c.node, "collision")
	rival.Stop(t)
	waitRoutes(t, c.bird, host(c.web[0]), 1, map[string]string{"next_hop": c.node.IPv4.String()})
	c.node.Run(t, "ip", "address", "del", second.String()+"/24", "dev", "eth0")
}

func (c *single) internal(t *testing.T) {
	c.peerAt(t, c.node.IPv4, "local as 4200000000; neighbor as 4200000000;")
	configure(t, c.Lab, `global: {asn: 4200000000, routerID: "${node.annotations['example.com/id']}"}`,
		neighbor("neighborAddress: 192.168.1.1, peerAsn: 4200000000", quickRetry, bothFamilies))
	waitCondition(t, c.Lab, defaultConfig, "RouterIDResolved", metav1.ConditionFalse, "example.com/id", "node-a")
	c.Kubectl(t, "annotate", "node", c.node.Name, "example.com/id=10.9.9.9")
	waitStatus(t, c.Lab, c.node, "it has the router ID", func(s *bgpv1.NodeStatus) bool { return s.Healthy && s.RouterID == "10.9.9.9" })
	waitRoutes(t, c.bird, host(c.web[0]), 1, map[string]string{"as_path": "", "local_pref": "100", "next_hop": c.node.IPv4.String()})
	waitRoutes(t, c.bird, host(c.web[1]), 1, map[string]string{"next_hop": c.node.IPv6.String()})

	own := c.node.IPv6.String() + "/64"
	c.node.Run(t, "ip", "address", "del", own, "dev", "eth0")
	waitCause(t, c.Lab, c.node, "IPv6 routes are held back")
	waitRoutes(t, c.bird, host(c.web[1]), 0, nil)
	waitRoutes(t, c.bird, host(c.web[0]), 1, nil)
	c.node.Run(t, "ip", "address", "add", own, "dev", "eth0", "nodad")
	waitRoutes(t, c.bird, host(c.web[1]), 1, map[string]string{"next_hop": c.node.IPv6.String()})
}

// staysDown watches the router for longer than either side takes to try again.
func (c *single) staysDown(t *testing.T) {
	t.Helper()
	lab.Consistently(t, 3*time.Second, "no session is made", func() error {
		if state := c.bird.Ask(t, "show protocols node"); strings.Contains(state, "Established") {
			return fmt.Errorf("the router says %s", state)
		}
		return nil
	})
}

func (c *single) passwords(t *testing.T) {
	// The router has no password, and dials too.
	c.peerAt(t, c.node.IPv4, external)
	configure(t, c.Lab, plainGlobal, neighbor("neighborAddress: 192.168.1.100, peerAsn: 64700, "+secretRef))
	waitCause(t, c.Lab, c.node, "Secret purelb-system/md5 does not exist")
	waitCondition(t, c.Lab, defaultConfig, "Ready", metav1.ConditionFalse, "node-a", "purelb-system/md5")
	setPassword(t, c.Lab, "first-secret")
	configure(t, c.Lab, plainGlobal, neighbor(routerConfig+", "+secretRef, quickRetry))
	waitCause(t, c.Lab, c.node, "likely password mismatch")
	c.staysDown(t)

	c.peerAt(t, c.node.IPv4, external+`password "first-secret";`)
	waitHealthy(t, c.Lab, c.node, 1)
	setPassword(t, c.Lab, "second-secret")
	waitCause(t, c.Lab, c.node, "likely password mismatch")
	c.peerAt(t, c.node.IPv4, external+`password "second-secret";`)
	waitHealthy(t, c.Lab, c.node, 1)

	c.Kubectl(t, "delete", "secret", "-n", lab.Namespace, "md5")
	c.WaitEvent(t, defaultConfig, "PasswordUnusable", "purelb-system/md5")
	waitStatus(t, c.Lab, c.node, "the session outlives its Secret", func(s *bgpv1.NodeStatus) bool {
		return meta.IsStatusConditionFalse(s.Conditions, "Configured") && s.Neighbors[0].State == bgpv1.StateEstablished
	})
	if all := c.node.Purelb.Log() + c.Kubectl(t, "get", "bgpns,bgpconfig,events", "-A", "-o", "yaml"); strings.Contains(all, "-secret\"") || strings.Contains(all, "second-secret") {
		t.Error("a password shows in the log, a status or an Event")
	}

	// The old key must leave the listener, or the router could not dial in.
	c.peerAt(t, c.node.IPv4, external)
	configure(t, c.Lab, plainGlobal, neighbor(routerConfig, "transport: {passiveMode: true}"))
	waitHealthy(t, c.Lab, c.node, 1)
}

func (c *single) causes(t *testing.T) {
	const passive = "passive on;"
	c.peerAt(t, c.node.IPv4, external+passive)
	configure(t, c.Lab, plainGlobal, neighbor("neighborAddress: 192.168.1.1, peerAsn: 64999", quickRetry))
	waitCause(t, c.Lab, c.node, "wrong ASN: the peer is not in the AS that we expect")
	c.peerAt(t, c.node.IPv4, external+passive+`description "afresh";`)
	c.bird.Ask(t, "restart node")
	configure(t, c.Lab, plainGlobal, neighbor(routerConfig+", localAsn: 64601", quickRetry))
	waitCause(t, c.Lab, c.node, "the peer refused our OPEN: wrong ASN")

	c.bird.Ask(t, "restart node")
	configure(t, c.Lab, plainGlobal, neighbor(routerConfig, "timers: {config: {holdTime: 3, connectRetry: 1}}"))
	waitHealthy(t, c.Lab, c.node, 1)
	c.bird.Pause(t)
	waitCause(t, c.Lab, c.node, "hold timer expired")
	c.bird.Resume(t)
	if drops := c.node.Purelb.Metric(t, "purelb_bgp_session_drops_total"); drops != 1 {
		t.Errorf("the metric counts %v lost sessions, want 1", drops)
	}
}

func (c *single) linkLocal(t *testing.T) {
	options := external + `interface "eth0";`
	c.peerAt(t, c.node.LinkLocal, options)
	configure(t, c.Lab, plainGlobal, neighbor(`neighborAddress: "`+c.Router.LinkLocal.String()+`%eth0", peerAsn: 64700, authPassword: clear-secret`, quickRetry))
	waitCause(t, c.Lab, c.node, "likely password mismatch")
	c.peerAt(t, c.node.LinkLocal, options+`password "clear-secret";`)
	lab.Eventually(t, "the route has a link-local next hop", hasHops(c.Router, mainTable, host(c.web[1]), c.node.LinkLocal))
	configure(t, c.Lab, plainGlobal, neighbor(`neighborAddress: "`+c.Router.LinkLocal.String()+`%eth0", peerAsn: 64700, authPassword: clear-secret, description: passive`, "transport: {passiveMode: true}"))
	waitStatus(t, c.Lab, c.node, "the router dials in", func(s *bgpv1.NodeStatus) bool { return s.Healthy && s.Neighbors[0].Description == "passive" })
	obj := waitCondition(t, c.Lab, defaultConfig, "Ready", metav1.ConditionTrue)
	if stored := obj.Status.LastGoodSpec.Neighbors[0].Config.AuthPassword; stored == "clear-secret" {
		t.Error("the status has the password")
	}

	c.peerAt(t, c.node.LinkLocal, options+"bfd on;", `protocol bfd { interface "*" { multiplier 30; }; }`)
	configure(t, c.Lab, plainGlobal, neighbor(`neighborAddress: "`+c.Router.LinkLocal.String()+`%eth0", peerAsn: 64700`, "transport: {passiveMode: true}", "bfd: {enabled: true, detectionMultiplier: 10}"))
	c.bird.Ask(t, "restart node")
	waitRoutes(t, c.bird, host(c.web[1]), 1, map[string]string{"next_hop": ":: " + c.node.LinkLocal.String()})
	waitBFD(t, c.Lab, c.node, bgpv1.BFDUp)
}

func (c *single) multihop(t *testing.T) {
	far := c.AddRemoteClient(t)
	bird := far.StartBird(t, lab.BirdPeer("node", c.node.IPv4, external+"multihop 5; passive on;"))
	configure(t, c.Lab, plainGlobal, neighbor("neighborAddress: 10.0.0.100, peerAsn: 64700", quickRetry))
	waitCause(t, c.Lab, c.node, "more than one hop")
	configure(t, c.Lab, plainGlobal, neighbor("neighborAddress: 10.0.0.100, peerAsn: 64700", quickRetry, "ebgpMultihop: {enabled: true, multihopTtl: 2}"))
	waitRoutes(t, bird, host(c.web[0]), 1, nil)

	const multihop = "ebgpMultihop: {enabled: true}, bfd: {enabled: true, detectionMultiplier: 10}"
	configure(t, c.Lab, plainGlobal, "neighbors:",
		"- {config: {neighborAddress: 10.0.0.100, peerAsn: 64700}, "+quickRetry+", "+multihop+"}")
	if s := waitBFD(t, c.Lab, c.node, "Down").Neighbors[0].BFD; !s.Multihop {
		t.Errorf("BFD is %+v, want it multihop", s)
	}
	lab.WantText(t, c.CLI(t, "bgp", "sessions").Stdout, "nothing comes from the peer to UDP port 4784")
	options := func(local netip.Addr) string {
		return fmt.Sprintf("local %s as 64700; neighbor as 64600; multihop 5; passive on; bfd on;", local)
	}
	bird.Configure(t, "protocol bfd { multihop { multiplier 30; }; }", lab.BirdPeer("v4", c.node.IPv4, options(far.IPv4)), lab.BirdPeer("v6", c.node.IPv6, options(far.IPv6)))
	configure(t, c.Lab, plainGlobal, "neighbors:",
		"- {config: {neighborAddress: 10.0.0.100, peerAsn: 64700}, "+quickRetry+", "+multihop+"}",
		`- {config: {neighborAddress: "`+far.IPv6.String()+`", peerAsn: 64700}, `+quickRetry+", "+multihop+"}")
	waitHealthy(t, c.Lab, c.node, 2)
	waitBFD(t, c.Lab, c.node, bgpv1.BFDUp)
	bird.Stop(t)
}

func (c *single) gateway(t *testing.T) {
	c.peerAt(t, c.node.IPv4, external)
	other := c.Client.StartBird(t, lab.BirdPeer("node", c.node.IPv4, external))
	defer other.Stop(t)
	configure(t, c.Lab, plainGlobal, neighbor(`neighborAddress: "${GATEWAY}", peerAsn: 64700`, quickRetry))
	waitThrough(t, c.Lab, c.web, c.node)
	c.node.Run(t, "ip", "route", "replace", "default", "via", c.Client.IPv4.String())
	waitRoutes(t, other, host(c.web[0]), 1, nil)
	waitThrough(t, c.Lab, c.web)
	c.node.Run(t, "ip", "route", "replace", "default", "via", c.Router.IPv4.String())
	waitThrough(t, c.Lab, c.web, c.node)
}

func (c *single) transit(t *testing.T) {
	learned := netip.MustParsePrefix("10.7.0.0/16")
	c.peerAt(t, c.node.IPv4, external, "protocol static { ipv4; route 10.7.0.0/16 blackhole; }")
	other := c.Client.StartBird(t, lab.BirdPeer("node", c.node.IPv4, "local as 64800; neighbor as 64600;"))
	defer other.Stop(t)
	const peers = `policyDefinitions: [{name: all, statements: [{name: all, conditions: {}, actions: {routeAction: accept}}]}]
neighbors:
- {config: {` + routerConfig + `}, ` + quickRetry + `}
- {config: {neighborAddress: 192.168.1.100, peerAsn: 64800}, ` + quickRetry
	configure(t, c.Lab, plainGlobal, peers+", applyPolicy: {exportPolicy: {policies: [all]}}}")
	waitRoutes(t, other, learned, 1, map[string]string{"as_path": "64600 64700"})
	configure(t, c.Lab, plainGlobal, peers+"}")
	waitRoutes(t, other, learned, 0, nil)
	waitRoutes(t, other, host(c.web[0]), 1, nil)
}

// malformed sends the two messages on which GoBGP v3 panics. The bgp package's own tests send hundreds more.
func (c *single) malformed(t *testing.T) {
	const (
		marker = "ffffffffffffffffffffffffffffffff"
		// hello is the OPEN of AS 64800, which has no 4-byte AS numbers, and a KEEPALIVE.
		hello        = marker + "001d01" + "04fd20005a0a00000900" + marker + "001304"
		unknownType  = marker + "001363"
		as4PathFirst = marker + "003502" + "0000001b" + "40010100" + "c0110602010000fd20" + "4002040201fd20" + "400304c0a80164" + "100a01"
	)
	c.peerAt(t, c.node.IPv4, external)
	configure(t, c.Lab, plainGlobal, "neighbors:", "- {config: {"+routerConfig+"}, "+quickRetry+"}",
		"- {config: {neighborAddress: 192.168.1.100, peerAsn: 64800}, transport: {passiveMode: true}, "+quickRetry+"}")
	waitThrough(t, c.Lab, c.web[:1], c.node)
	unchanged := watchRouter(t, c.Lab, c.web[:1])
	for _, message := range []string{unknownType, as4PathFirst} {
		lab.Eventually(t, "a session takes the message", func() error {
			conn, err := c.Client.Dial(t.Context(), "tcp", netip.AddrPortFrom(c.node.IPv4, 179).String())
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
			if _, err := io.Copy(conn, hex.NewDecoder(strings.NewReader(hello))); err != nil {
				return err
			}
			// The node sends its route once the session is established.
			for reply, part := []byte{}, make([]byte, 512); !bytes.Contains(reply, c.web[0].AsSlice()); {
				n, err := conn.Read(part)
				if err != nil {
					return err
				}
				reply = append(reply, part[:n]...)
			}
			_, err = io.Copy(conn, hex.NewDecoder(strings.NewReader(message)))
			return err
		})
	}
	lab.Consistently(t, time.Second, "the agent and its other session live", func() error {
		if up := c.node.Purelb.Metric(t, "purelb_bgp_session_up", `peer="192.168.1.1"`); up != 1 {
			return fmt.Errorf("the metric is %v", up)
		}
		return nil
	})
	unchanged()
}

func (c *single) dynamic(t *testing.T) {
	setPassword(t, c.Lab, "range-secret")
	c.peerAt(t, c.node.IPv4, external)
	configure(t, c.Lab, plainGlobal, `
policyDefinitions: [{name: tag, statements: [{name: all, conditions: {}, actions: {routeAction: accept, community: {type: add, communities: ["1:2"]}}}]}]
peerGroups:
- config: {peerGroupName: tors, peerAsn: 64700, `+secretRef+`}
  applyPolicy: {exportPolicy: {policies: [tag]}}
  `+bothFamilies+`
dynamicNeighbors: [{prefix: 192.168.1.0/28, peerGroup: tors}]`)
	waitHealthy(t, c.Lab, c.node, 0)
	c.staysDown(t)
	c.peerAt(t, c.node.IPv4, external+`password "range-secret";`)
	waitRoutes(t, c.bird, host(c.web[1]), 1, map[string]string{"community": "(1,2)", "next_hop": c.node.IPv6.String()})
	if n := waitHealthy(t, c.Lab, c.node, 1).Neighbors[0]; n.Address != "192.168.1.1" || n.PeerASN != 64700 {
		t.Errorf("the status lists %+v", n)
	}
}

func (c *single) openRange(t *testing.T) {
	const groups = `peerGroups:
- config: {peerGroupName: open, peerAsn: 64700}
- config: {peerGroupName: signed, peerAsn: 64700, ` + secretRef + `}`
	const open = "{prefix: 192.168.1.0/24, peerGroup: open}"
	c.Kubectl(t, "delete", "secret", "-n", lab.Namespace, "md5", "--ignore-not-found")
	c.peerAt(t, c.node.IPv4, external)
	other := c.Client.StartBird(t, lab.BirdPeer("node", c.node.IPv4, external))
	defer other.Stop(t)
	for _, signed := range []string{
		"dynamicNeighbors: [" + open + ", {prefix: 192.168.1.0/28, peerGroup: signed}]",
		"dynamicNeighbors: [" + open + "]\n" + neighbor(routerConfig+", "+secretRef, quickRetry),
	} {
		configure(t, c.Lab, plainGlobal, groups, "dynamicNeighbors: ["+open+"]")
		waitHealthy(t, c.Lab, c.node, 2)
		waitRoutes(t, c.bird, host(c.web[0]), 1, nil)
		configure(t, c.Lab, plainGlobal, groups, signed)
		waitCause(t, c.Lab, c.node, "Secret purelb-system/md5 does not exist")
		waitRoutes(t, c.bird, host(c.web[0]), 0, nil)
		c.staysDown(t)
	}
	setPassword(t, c.Lab, "own-secret")
	c.peerAt(t, c.node.IPv4, external+`password "own-secret";`)
	waitHealthy(t, c.Lab, c.node, 2)
	if log := other.Log(); strings.Contains(log, "Received: ") {
		t.Errorf("the session of the range's other peer was ended:\n%s", log)
	}
}

func (c *single) netlinkImport(t *testing.T) {
	// The session is over IPv6, and the router takes no IPv6 next hop for an IPv4 route.
	c.peerAt(t, c.node.IPv6, external)
	peer := neighbor(`neighborAddress: "2001:db8:1::1", peerAsn: 64700`, quickRetry, bothFamilies)
	configure(t, c.Lab, plainGlobal, peer, `netlinkImport: {enabled: true, interfaceList: ["kube-*", "any?"]}`)
	waitThrough(t, c.Lab, c.web, c.node)
	subnet := netip.MustParsePrefix("198.51.100.0/25")
	c.node.Run(t, "ip", "link", "add", "any0", "up", "type", "bridge")
	c.node.Run(t, "ip", "address", "add", "198.51.100.7/25", "dev", "any0")
	waitRoutes(t, c.bird, subnet, 1, nil)

	configure(t, c.Lab, plainGlobal, peer, `netlinkImport: {enabled: true, interfaceList: [any0]}`)
	waitThrough(t, c.Lab, c.web)
	c.node.Run(t, "ip", "link", "del", "any0")
	waitRoutes(t, c.bird, subnet, 0, nil)

	configure(t, c.Lab, plainGlobal, peer)
	waitThrough(t, c.Lab, c.web, c.node)
	configure(t, c.Lab, plainGlobal, peer, "netlinkImport: {enabled: false}")
	waitThrough(t, c.Lab, c.web)
	waitHealthy(t, c.Lab, c.node, 1)
}

func (c *single) netlinkExport(t *testing.T) {
	tagged, plain, filtered := netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("2001:db8:77::/48"), netip.MustParsePrefix("10.3.0.0/16")
	taken := netip.MustParsePrefix("10.2.0.0/16")
	const static6 = "protocol static s6 { ipv6; route 2001:db8:77::/48 blackhole; }"
	static4 := `protocol static s4 { ipv4; route 10.1.0.0/16 blackhole { bgp_community.add((7,7)); }; route 10.2.0.0/16 blackhole; route 10.3.0.0/16 blackhole; }`
	second := c.Client.StartBird(t, lab.BirdPeer("node", c.node.IPv4, external), "protocol static { ipv4; route 10.1.0.0/16 blackhole { bgp_community.add((7,7)); }; }")
	c.peerAt(t, c.node.IPv4, external+"graceful restart on;", static4, static6)
	// Another daemon's route, with the protocol and metric that we use too.
	c.node.Run(t, "ip", "route", "add", taken.String(), "via", "192.168.1.2", "proto", "bgp", "metric", "20")
	base := `
global: {asn: 64600, useMultiplePaths: true, gracefulRestart: {enabled: true}}
definedSets: [{name: unwanted, type: prefix, prefixes: [{ipPrefix: 10.3.0.0/16}]}]
policyDefinitions: [{name: in, statements: [{name: drop, conditions: {prefixSet: {name: unwanted}}, actions: {routeAction: reject}}]}]
neighbors:
- {config: {` + routerConfig + `}, ` + bothFamilies + `, applyPolicy: {importPolicy: {policies: [in]}}}
- {config: {neighborAddress: 192.168.1.100, peerAsn: 64700}}`
	configure(t, c.Lab, base, `netlinkExport: {enabled: true, rules: [{name: all}, {name: tagged, communityList: ["7:7"], tableId: 100}]}`)
	wait := func(table int, prefix netip.Prefix, via ...netip.Addr) {
		t.Helper()
		lab.Eventually(t, "the node's kernel is right", hasHops(c.node.Host, table, prefix, via...))
	}
	wait(mainTable, tagged, c.Router.IPv4, c.Client.IPv4)
	wait(100, tagged, c.Router.IPv4, c.Client.IPv4)
	wait(mainTable, plain, c.Router.IPv6)
	wait(100, plain)
	wait(mainTable, filtered)
	waitStatus(t, c.Lab, c.node, "it reports the route that it may not touch", func(s *bgpv1.NodeStatus) bool {
		e := s.NetlinkExport
		return e != nil && e.TotalExported == 3 && e.ExportedRoutes[0].Prefix == taken.String() && strings.Contains(e.ExportedRoutes[0].Reason, "another program")
	})
	second.Stop(t)
	wait(100, tagged, c.Router.IPv4)

	// The next agent must still know which routes are ours.
	c.node.Purelb.Restart(t)
	wait(mainTable, plain, c.Router.IPv6)
	configure(t, c.Lab, base)
	wait(mainTable, tagged)
	wait(100, tagged)
	wait(mainTable, plain)
	wait(mainTable, taken, c.Control.IPv4)
}

func (c *single) stopAndCleanUp(t *testing.T) {
	// The node has no route to the next hop that the router gives.
	far, learned := netip.MustParseAddr("10.99.0.1"), netip.MustParsePrefix("10.4.0.0/16")
	c.node.Run(t, "ip", "route", "add", "unreachable", far.String())
	// BIRD takes up a next hop only when a protocol starts, so this one has a new name.
	peer := lab.BirdPeer("far", c.node.IPv4, external+"graceful restart on;")
	c.bird.Configure(t, strings.Replace(peer, "ipv4 {", "ipv4 { next hop address "+far.String()+";", 1), "protocol static { ipv4; route 10.4.0.0/16 blackhole; }")
	configure(t, c.Lab, "global: {asn: 64600, gracefulRestart: {enabled: true, helperOnly: true}}", neighbor(routerConfig, quickRetry),
		"netlinkExport: {enabled: true, rules: [{name: checked}, {name: trusting, tableId: 100, validateNexthop: false}]}")
	lab.Eventually(t, "the next hop is taken to be on the peer's link", hasHops(c.node.Host, 100, learned, far))
	waitStatus(t, c.Lab, c.node, "it reports the route that it skips", func(s *bgpv1.NodeStatus) bool {
		e := s.NetlinkExport
		return e != nil && len(e.ExportedRoutes) == 2 && e.ExportedRoutes[0].Table == "main" && strings.Contains(e.ExportedRoutes[0].Reason, "unreachable")
	})
	waitThrough(t, c.Lab, c.web[:1], c.node)

	// A helper asks the router to keep nothing, and a daemon on the node must not advertise the addresses for ever.
	c.node.Purelb.Stop(t)
	waitThrough(t, c.Lab, c.web)
	for _, addr := range c.web {
		if a := c.node.Addresses(t)[addr]; a.Flags&(unix.IFA_F_PERMANENT|unix.IFA_F_DEPRECATED) != 0 || a.Valid > 300*time.Second || a.Valid < 200*time.Second {
			t.Errorf("the stopped agent left %+v, want a lifetime of 300 s", a)
		}
	}
	c.node.Purelb.Start(t)
	for _, addr := range c.web {
		lab.Eventually(t, "the next agent makes it permanent again", func() error {
			if a := c.node.Addresses(t)[addr]; a.Flags&unix.IFA_F_PERMANENT == 0 {
				return fmt.Errorf("it is %+v", a)
			}
			return nil
		})
	}

	c.node.Purelb.Stop(t)
	lab.Eventually(t, "the exported route outlasts the agent", hasHops(c.node.Host, 100, learned, far))
	c.node.Run(t, "purelb", "cleanup")
	lab.Eventually(t, "cleanup removes it", hasHops(c.node.Host, 100, learned))
	lab.Eventually(t, "and leaves another daemon's", hasHops(c.node.Host, mainTable, netip.MustParsePrefix("10.2.0.0/16"), c.Control.IPv4))
	waitOff(t, c.node, c.web[0])
}
