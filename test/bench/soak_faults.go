//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"purelb/test/lab"
)

// fault is one disturbance of the soak. Its function undoes it too.
type fault struct {
	name   string
	inject func()
}

// faults are in the order in which they come. After an API outage a dead kube-proxy goes unnoticed for over two
// minutes, so those two are far apart.
func (s *soak) faults() []fault {
	return []fault{
		{"a killed agent", s.killAgent},
		{"a pulled cable", s.pullCable},
		{"a dead kube-proxy", s.killProxy},
		{"an API outage", s.restartAPI},
		{"a frozen switch", s.freeze},
		{"a cordon", s.cordon},
		{"a deaf node", s.deafen},
		{"a lost BGP session", s.dropSession},
		{"a policer", s.police},
	}
}

// pause sleeps for a random time up to longest.
func (s *soak) pause(longest time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(longest))))
}

// victim picks an address that has connections, and returns it with its holder.
func (s *soak) victim() (netip.Addr, *lab.Node) {
	addr := s.local[s.random.IntN(len(s.local))]
	return addr, s.WaitHolder(s.b, addr)
}

// mustNotMove counts the addresses that have another holder two seconds after a disturbance.
func (s *soak) mustNotMove(disturb func()) {
	before := s.holders()
	disturb()
	time.Sleep(2 * time.Second)
	for addr, holder := range s.holders() {
		if !slices.Equal(holder, before[addr]) {
			s.logf("%s moved from %s to %s", addr, before[addr], holder)
			s.disturbed++
		}
	}
}

// waitEmptied waits until a node holds no local address.
func (s *soak) waitEmptied(n *lab.Node) {
	lab.Within(s.b, 3*lab.Patience, n.Name+" to hand over its addresses", func() error {
		for addr, holders := range s.Holders(s.b, s.addresses()...) {
			if slices.Contains(holders, n.Name) {
				return fmt.Errorf("it has %s", addr)
			}
		}
		return nil
	})
}

func (s *soak) killAgent() {
	s.mustNotMove(func() {
		d := s.Nodes[1+s.random.IntN(2)].Purelb
		d.Kill(s.b)
		s.pause(3 * time.Second)
		d.Start(s.b)
		d.WaitReady(s.b)
	})
}

func (s *soak) restartAPI() {
	s.mustNotMove(func() {
		s.StopAPI(s.b)
		s.pause(20 * time.Second)
		s.StartAPI(s.b)
	})
}

func (s *soak) pullCable() {
	addr, holder := s.victim()
	ping := s.Client.Ping(s.b, addr)
	defer ping.Stop()
	s.cutOff = holder
	holder.CableOut(s.b)
	s.WaitHolder(s.b, addr, holder)
	s.gaps = append(s.gaps, ping.Gap(s.b))
	s.pause(2 * time.Second)
	s.mustNotMove(func() { holder.CableIn(s.b) })
}

func (s *soak) killProxy() {
	_, n := s.victim()
	n.KubeProxy.Kill(s.b)
	s.churn() // Its rules fall behind.
	s.waitEmptied(n)
	s.mustNotMove(func() { n.StartKubeProxy(s.b) })
}

func (s *soak) freeze() {
	s.mustNotMove(func() {
		s.LAN.Freeze(s.b)
		time.Sleep(200 * time.Millisecond)
		s.pause(2 * time.Second)
		s.LAN.Thaw(s.b)
	})
}

func (s *soak) police() {
	s.LAN.Police(s.b, shutPortAt)
	s.freeze()
	s.LAN.Heal(s.b)
}

func (s *soak) cordon() {
	_, n := s.victim()
	s.Kubectl(s.b, "cordon", n.Name)
	s.waitEmptied(n)
	s.mustNotMove(func() { s.Kubectl(s.b, "uncordon", n.Name) })
}

// deafen counts the addresses that a deaf node takes, or that move between the two others.
func (s *soak) deafen() {
	_, deaf := s.victim()
	before := s.holders()
	s.cutOff = deaf
	s.LAN.Deafen(s.b, deaf.Host)
	time.Sleep(2 * time.Second)
	for addr, holders := range s.Holders(s.b, s.addresses()...) {
		if before[addr][0] != deaf.Name && !slices.Equal(holders, before[addr]) {
			s.logf("%s was on %s, and is on %s while %s is deaf", addr, before[addr], holders, deaf.Name)
			s.disturbed++
		}
	}
	s.LAN.Heal(s.b)
}

func (s *soak) dropSession() {
	i := s.random.IntN(len(s.Nodes))
	s.mustNotMove(func() {
		s.bird.Ask(s.b, "disable "+sessionName(i))
		s.waitHops(func(hops []netip.Addr) bool { return !slices.Contains(hops, s.Nodes[i].IPv4) })
		s.pause(2 * time.Second)
		s.bird.Ask(s.b, "enable "+sessionName(i))
	})
}
