//go:build linux

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"purelb/test/lab"
)

func init() { register(scenario{name: "soak", run: runSoak, long: true}) }

// soak churns Services and injects one fault after another, and checks the promises after each.
type soak struct {
	*lab.Lab
	b      *bench
	random *rand.Rand
	// services holds the addresses that each Service was first given.
	services map[string][]netip.Addr
	serial   int

	gaps                  []time.Duration
	renumbered, disturbed int
}

const soakServices = 60

func runSoak(b *bench) {
	s := &soak{Lab: lab.New(b, lab.Options{}), b: b, random: rand.New(rand.NewPCG(1, 2)), services: map[string][]netip.Addr{}}
	s.StartAll(b)
	s.Apply(b, lab.DefaultGroup)
	// The first node's process is never killed, so that its use of resources can be followed.
	watched := s.Nodes[0].Purelb
	var memory, files []float64
	// A leader runs more goroutines than a standby, so each role has its own series.
	goroutines := map[string][]float64{}

	faults := []func(){s.killAgent, s.pullCable, s.restartAPI, s.pullCable, s.killAgent}
	end := time.Now().Add(time.Duration(b.size(30*60, 30)) * time.Second)
	rounds := 0
	for ; time.Now().Before(end) || rounds < len(faults); rounds++ {
		s.churn()
		s.check()
		usage := watched.Usage(b)
		memory, files = append(memory, float64(usage.Resident)/(1<<20)), append(files, float64(usage.Files))
		role := "standby"
		if watched.Metric(b, "purelb_allocator_leader") == 1 {
			role = "leader"
		}
		goroutines[role] = append(goroutines[role], watched.Metric(b, "go_goroutines"))
		faults[rounds%len(faults)]()
	}
	s.check()

	b.note("Faults injected", figure{float64(rounds), ""})
	b.note("Services created", figure{float64(s.serial), ""})
	b.report("Services renumbered, or given another's address", figure{float64(s.renumbered), ""}, atMost(0))
	b.report("Addresses moved by a restart, an outage or a return", figure{float64(s.disturbed), ""}, atMost(0))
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
		svc, families := lab.Service{Name: fmt.Sprint("s", s.serial), NoEndpoints: true}, 1
		if s.serial%3 == 0 {
			svc.Families, families = lab.DualStack, 2
		}
		s.CreateService(s.b, svc)
		s.services[svc.Name] = s.WaitAddresses(s.b, svc.Name, families)
	}
}

// check compares the API with what was first given, and the nodes' interfaces with the API.
func (s *soak) check() {
	inUse := map[netip.Addr]bool{}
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
}

func (s *soak) holders() map[netip.Addr][]string {
	return waitOneAnswerEach(s.b, s.Lab, slices.Concat(slices.Collect(maps.Values(s.services))...))
}

// mustNotMove counts the addresses that have another holder two seconds after a disturbance.
func (s *soak) mustNotMove(disturb func()) {
	before := s.holders()
	disturb()
	time.Sleep(2 * time.Second)
	for addr, holder := range s.holders() {
		if !slices.Equal(holder, before[addr]) {
			s.b.Logf("%s moved from %s to %s", addr, before[addr], holder)
			s.disturbed++
		}
	}
}

func (s *soak) killAgent() {
	s.mustNotMove(func() {
		d := s.Nodes[1+s.random.IntN(2)].Purelb
		d.Kill(s.b)
		time.Sleep(time.Duration(s.random.IntN(3000)) * time.Millisecond)
		d.Start(s.b)
		d.WaitReady(s.b)
	})
}

func (s *soak) restartAPI() {
	s.mustNotMove(func() {
		s.StopAPI(s.b)
		time.Sleep(time.Duration(s.random.IntN(20)) * time.Second)
		s.StartAPI(s.b)
	})
}

func (s *soak) pullCable() {
	names := slices.Sorted(maps.Keys(s.services))
	addrs := s.services[names[s.random.IntN(len(names))]]
	addr := addrs[len(addrs)-1]
	holder, ping := s.WaitHolder(s.b, addr), s.Client.Ping(s.b, addr)
	defer ping.Stop()
	holder.CableOut(s.b)
	s.WaitHolder(s.b, addr, holder)
	s.gaps = append(s.gaps, ping.Gap(s.b))
	s.mustNotMove(func() { holder.CableIn(s.b) })
}
