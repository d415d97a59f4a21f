//go:build linux

package netbox_test

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/test/lab"
	"purelb/test/netboxsim"
)

func TestFaults(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1})
	startController(t, l)
	t.Run("a crash at each step", func(t *testing.T) { cutEachStep(t, l, "crash") })
	t.Run("a lost reply at each step", func(t *testing.T) { cutEachStep(t, l, "loss") })
	// The sweep takes its time, so these two are checked last.
	manyRecords, lateWrite := beginManyRecords(t, l), beginLateWrite(t, l)
	t.Run("two clusters on one tenant", func(t *testing.T) { race(t, l) })
	t.Run("2,500 records over small pages", manyRecords)
	t.Run("a late write", lateWrite)
}

// steps is more requests than a claim or a release makes.
const steps = 6

// trial is a group, with a NetBox and a Service of its own, that meets a fault at one request.
type trial struct {
	*site
	name string
	step int
	// committed lets NetBox act on that request first.
	committed bool
	hit       atomic.Bool
}

// arm counts requests from now on. The one at the trial's step waits for release, and gets no reply.
func (tr *trial) arm(release <-chan struct{}) {
	var seen atomic.Int64
	tr.hit.Store(false)
	wait := func() { tr.hit.Store(true); <-release }
	tr.Intercept(func(netboxsim.Request) netboxsim.Fault {
		switch {
		case int(seen.Add(1)) != tr.step:
			return netboxsim.Fault{}
		case tr.committed:
			return netboxsim.Fault{After: wait, DropReply: true}
		}
		return netboxsim.Fault{Before: wait, Instead: netboxsim.HangUp}
	})
}

// cutEachStep runs a trial for each mode and each request side by side, so that one crash serves them all.
func cutEachStep(t *testing.T, l *lab.Lab, kind string) {
	var trials []*trial
	for i := range 4 * steps {
		tr := &trial{site: newSite(t, l, netboxsim.V40), name: fmt.Sprint(kind, "-", i), step: 1 + i/4, committed: i%2 == 0}
		network := fmt.Sprintf("10.%d.%d.", len(kind), i)
		tr.addStrangers(t, network+"1/24")
		spec := tr.spec()
		if i%4 < 2 {
			tr.reserve(network+"10/24", 3)
		} else {
			spec = tr.spec(network + "0/24")
		}
		setGroup(t, l.Cluster, tr.name, spec)
		trials = append(trials, tr)
	}
	cut := func(begin func(*trial), finished func(*trial) bool) {
		release := make(chan struct{})
		end := sync.OnceFunc(func() { close(release) })
		defer end()
		if kind == "loss" {
			end()
		}
		for _, tr := range trials {
			waitReason(t, l.Cluster, tr.name, "Valid")
			tr.arm(release)
			begin(tr)
		}
		for _, tr := range trials {
			lab.Eventually(t, tr.name+" to meet its fault, or finish first", func() error {
				if !tr.hit.Load() && !finished(tr) {
					return errors.New("it has done neither")
				}
				return nil
			})
		}
		if kind == "crash" {
			crash(t, l)
			end()
			startController(t, l)
		}
	}

	cut(func(tr *trial) { l.CreateService(t, lab.InGroup(tr.name, tr.name)) },
		func(tr *trial) bool { return len(lab.Addresses(l.Service(t, tr.name))) > 0 })
	for _, tr := range trials {
		addr := l.WaitAddresses(t, tr.name, 1)[0]
		if taken := tr.taken(); len(taken) != 1 || taken[0].Address.Addr() != addr {
			t.Errorf("%s has %s, and NetBox shows %+v", tr.name, addr, taken)
		}
	}
	cut(func(tr *trial) { l.DeleteService(t, tr.name) }, func(tr *trial) bool {
		_, err := kube.Services.In(l.Kube, "default").Get(t.Context(), tr.name)
		return err != nil
	})
	for _, tr := range trials {
		l.WaitDeleted(t, tr.name)
		if taken := tr.taken(); len(taken) > 0 {
			t.Errorf("%s is gone, and NetBox shows %+v", tr.name, taken)
		}
		lab.Must(t, kinds.ServiceGroups.In(l.Kube, lab.Namespace).Delete(t.Context(), tr.name, ""))
	}
}

func race(t *testing.T, l *lab.Lab) {
	const each = 10
	other := l.AddCluster(t, "other", 50)
	other.Install(t)
	other.APIHost.Purelb.Env = []string{tokenEnv, "KUBECONFIG=" + other.Kubeconfig}
	other.APIHost.Purelb.Start(t, "controller", "--netbox-cluster-id=west")
	clusters := []*lab.Cluster{l.Cluster, other}

	for name, version := range map[string]netboxsim.Version{"race-reserved": netboxsim.V37, "race-etag": netboxsim.V46, "race-prefix": netboxsim.V40} {
		s := newSite(t, l, version)
		network := fmt.Sprintf("10.20.%d.", version%100)
		s.addStrangers(t, network+"1/24")
		spec := s.spec()
		if name == "race-prefix" {
			spec = s.spec(network + "0/24")
		} else {
			s.reserve(network+"10/24", 2*each)
		}
		s.Configure(func(c *netboxsim.Settings) { c.IgnoreGuards = name == "race-etag" })
		// The first write waits for the other cluster's, so both have chosen the same address.
		var writers atomic.Int64
		both := make(chan struct{})
		s.Intercept(func(r netboxsim.Request) netboxsim.Fault {
			if !r.Changes() {
				return netboxsim.Fault{}
			}
			if writers.Add(1) == 2 {
				close(both)
			}
			return netboxsim.Fault{Before: func() { <-both }}
		})
		for i := range 2 * each {
			clusters[i%2].CreateService(t, lab.InGroup(fmt.Sprint(name, i), name))
		}
		for _, c := range clusters {
			setGroup(t, c, name, spec)
		}
		var addrs []netip.Addr
		for i := range 2 * each {
			addrs = append(addrs, clusters[i%2].WaitAddresses(t, fmt.Sprint(name, i), 1)...)
		}
		s.waitTaken(t, addrs...) // An address that went to both would be in the list twice.
	}
}

// beginManyRecords puts the only record of the group's VRF on the last page. Every tenth record is left
// from a Service that was deleted by force while no controller ran.
func beginManyRecords(t *testing.T, l *lab.Lab) func(*testing.T) {
	s, elsewhere := newSite(t, l, netboxsim.V37), newSite(t, l, netboxsim.V37)
	s.Configure(func(c *netboxsim.Settings) { c.MaxPageSize, c.NextHost = 25, elsewhere.url })
	s.addStrangers(t, "10.30.200.1/16")
	system, err := kube.Namespaces.In(l.Kube, "").Get(t.Context(), "kube-system")
	lab.Must(t, err)
	blue := s.AddVRF("blue", "65000:1")
	addr := netip.MustParseAddr("10.30.0.1")
	for i := range 2500 {
		r := netboxsim.Record{Address: netip.PrefixFrom(addr, 16), Status: "reserved", Tenant: "shop"}
		if i == 2499 {
			r.VRF = blue
		} else if i%10 == 0 {
			r.Status, r.Description = "active", fmt.Sprintf("lb/%s/uid-%d/r1 default/gone", system.UID, i)
		}
		s.Put(r)
		addr = addr.Next()
	}
	setGroup(t, l.Cluster, "many", purelbv2.NetboxSpec{URL: s.url, Tenant: "shop", VRF: "blue"})
	l.CreateService(t, lab.InGroup("last", "many"))
	return func(t *testing.T) {
		got := l.WaitAddresses(t, "last", 1)[0]
		if got != addr.Prev() {
			t.Errorf("got %s, want %s", got, addr.Prev())
		}
		s.waitTaken(t, got)
		l.WaitEvent(t, lab.Namespace+"/many", "RecordSwept")
		if elsewhere.Requests() > 0 {
			t.Error(`the controller followed a "next" link`)
		}
	}
}

// beginLateWrite has NetBox carry out a request after the controller has given up on it and made another.
func beginLateWrite(t *testing.T, l *lab.Lab) func(*testing.T) {
	s := newSite(t, l, netboxsim.V40)
	var delayed atomic.Bool
	resume, landed := make(chan struct{}), make(chan struct{})
	land := sync.OnceFunc(func() { close(resume); <-landed })
	s.Intercept(func(r netboxsim.Request) netboxsim.Fault {
		if r.Changes() && !delayed.Swap(true) {
			return netboxsim.Fault{Before: func() { <-resume }, After: func() { close(landed) }}
		}
		if len(s.taken()) == 1 {
			land()
		}
		return netboxsim.Fault{}
	})
	setGroup(t, l.Cluster, "late", s.spec("10.40.0.0/24"))
	l.CreateService(t, lab.InGroup("late", "late"))
	return func(t *testing.T) {
		addrs := l.WaitAddresses(t, "late", 1)
		l.WaitEvent(t, lab.Namespace+"/late", "RecordSwept", "10.40.0.2")
		s.waitTaken(t, addrs...)
	}
}
