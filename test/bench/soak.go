//go:build linux

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"purelb/test/lab"
)

func init() { register(scenario{name: "soak", run: runSoak, long: true, needs: []string{"bird"}}) }

// soak churns Services and injects one fault after another, and checks the promises after each.
type soak struct {
	*ecmpLab
	bird   *lab.Bird
	random *rand.Rand
	// services holds the addresses that each churned Service was first given.
	services map[string][]netip.Addr
	serial   int
	// local and routed are the addresses of the Services that last. The remote client uses the routed ones.
	local, routed []netip.Addr
	remote        *lab.Host
	connections   []*longConnection

	// fault names the latest, and cutOff is the node that it took off the network, if any.
	fault  string
	cutOff *lab.Node

	gaps                         []time.Duration
	renumbered, disturbed        int
	opened, broken, lostWithNode int
}

const soakServices = 60

func sessionName(node int) string { return fmt.Sprint("node", node) }

func newSoak(b *bench) *soak {
	const lasting = 3
	s := &soak{
		ecmpLab: &ecmpLab{Lab: lab.New(b, lab.Options{KubeProxy: true}), b: b, routes: lasting},
		random:  rand.New(rand.NewPCG(1, 2)), services: map[string][]netip.Addr{},
	}
	s.remote = s.AddRemoteClient(b)
	var sessions []string
	for i, n := range s.Nodes {
		sessions = append(sessions, lab.BirdPeer(sessionName(i), n.IPv4, "local as 64700; neighbor as 64600;"))
	}
	s.bird = s.Router.StartBird(b, sessions...)
	s.StartAll(b)
	s.Apply(b, lab.DefaultGroup)
	s.Apply(b, strings.Replace(routedCluster, "name: default", "name: routed", 1))
	for i := range lasting {
		local, routed := fmt.Sprint("local-", i), fmt.Sprint("routed-", i)
		s.CreateService(b, lab.Service{Name: local, Families: lab.DualStack})
		s.CreateService(b, lab.Service{Name: routed, Annotations: map[string]string{"purelb.io/service-group": "routed"}})
		s.local, s.routed = append(s.local, s.WaitAddresses(b, local, 2)...), append(s.routed, s.WaitAddresses(b, routed, 1)...)
	}
	return s
}

func (s *soak) logf(format string, args ...any) {
	s.b.Logf("%s, with %s: %s", time.Now().Format(time.TimeOnly), s.fault, fmt.Sprintf(format, args...))
}

func runSoak(b *bench) {
	period, s := b.period(30*time.Minute, 30*time.Second), newSoak(b)
	// The first node's process is never killed, so that its use of resources can be followed.
	watched := s.Nodes[0].Purelb
	var memory, files []float64
	// A leader runs more goroutines than a standby, so each role has its own series.
	goroutines := map[string][]float64{}

	faults, end := s.faults(), time.Now().Add(period)
	rounds := 0
	for ; time.Now().Before(end) || rounds < len(faults); rounds++ {
		s.churn()
		s.check()
		s.connect()
		usage := watched.Usage(b)
		memory, files = append(memory, float64(usage.Resident)/(1<<20)), append(files, float64(usage.Files))
		role := "standby"
		if watched.Metric(b, "purelb_allocator_leader") == 1 {
			role = "leader"
		}
		goroutines[role] = append(goroutines[role], watched.Metric(b, "go_goroutines"))
		next := faults[rounds%len(faults)]
		s.fault, s.cutOff = next.name, nil
		next.inject()
	}
	s.check()

	b.note("Faults injected", figure{float64(rounds), ""})
	b.note("Services created", figure{float64(s.serial), ""})
	b.report("Services renumbered, or given another's address", figure{float64(s.renumbered), ""}, atMost(0))
	b.report("Addresses moved without need", figure{float64(s.disturbed), ""}, atMost(0))
	b.note("Long TCP connections opened", figure{float64(s.opened), ""})
	b.report("  broken while their node was on the network", figure{float64(s.broken), ""}, atMost(0))
	b.note("  lost with a node that was unplugged or deaf", figure{float64(s.lostWithNode), ""})
	b.report("Longest gap after a pulled cable", milliseconds(slices.Max(s.gaps)), atMost(500))
	b.level("Resident memory", "MiB", memory, 2)
	for _, role := range slices.Sorted(maps.Keys(goroutines)) {
		if samples := goroutines[role]; len(samples) >= max(rounds/10, 2) {
			b.level("Goroutines as "+role, "", samples, 3)
		}
	}
	b.level("File descriptors", "", files, 2)
}

// level compares the last quarter of the samples with the second, which is after the warm-up.
func (b *bench) level(what, unit string, samples []float64, slack float64) {
	n := len(samples)
	early := median(samples[n/4 : n/2])
	b.note(what+", second quarter", figure{early, unit})
	b.report(what+", last quarter", figure{median(samples[n*3/4:]), unit}, atMost(early+slack))
}

// churn replaces a few Services.
func (s *soak) churn() {
	names := slices.Sorted(maps.Keys(s.services))
	for _, i := range s.random.Perm(len(names))[:min(len(names), 5)] {
		s.DeleteService(s.b, names[i])
		delete(s.services, names[i])
	}
	for len(s.services) < soakServices {
		s.serial++
		svc, families := lab.Service{Name: fmt.Sprint("s", s.serial)}, 1
		if s.serial%3 == 0 {
			svc.Families, families = lab.DualStack, 2
		}
		s.CreateService(s.b, svc)
		s.services[svc.Name] = s.WaitAddresses(s.b, svc.Name, families)
	}
}

// check compares the API with what was first given, and the nodes' interfaces with the API. It waits until the
// routes and the ring are whole again, and then looks at the connections.
func (s *soak) check() {
	inUse := map[netip.Addr]bool{}
	for _, addr := range s.local {
		inUse[addr] = true
	}
	for name, want := range s.services {
		if !slices.Equal(lab.Addresses(s.Service(s.b, name)), want) || inUse[want[0]] {
			s.renumbered++
		}
		for _, addr := range want {
			inUse[addr] = true
		}
	}
	s.holders()
	lab.Eventually(s.b, "the addresses of deleted Services to go", func() error {
		for _, n := range s.Nodes {
			for addr, a := range n.Addresses(s.b) {
				if a.IsSingleIP() && a.Link == n.Interface && !inUse[addr] {
					return fmt.Errorf("%s still has %s", n.Name, addr)
				}
			}
		}
		return nil
	})
	s.waitHops(func(hops []netip.Addr) bool { return len(hops) == len(s.Nodes) })
	s.WaitRing(s.b, s.Nodes, s.local[:2]...)
	s.checkConnections()
}

// addresses returns every local address.
func (s *soak) addresses() []netip.Addr {
	return append(slices.Concat(slices.Collect(maps.Values(s.services))...), s.local...)
}

func (s *soak) holders() map[netip.Addr][]string { return waitOneAnswerEach(s.b, s.Lab, s.addresses()) }
