//go:build linux

package netbox_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/test/lab"
	"purelb/test/netboxsim"
)

// leftByPureLB makes a Service and its record as PureLB leaves them.
func leftByPureLB(t *testing.T, l *lab.Lab, s *site, name, group, address string) netboxsim.Record {
	r := netboxsim.Record{Address: netip.MustParsePrefix(address), Status: "active", Tenant: "shop", Description: "shop front"}
	r.ID = s.Put(r)
	l.CreateService(t, lab.InGroup(name, group, marks.AnnotationAllocatedBy, marks.Brand, marks.AnnotationAllocatedFrom, group))
	status := fmt.Sprintf(`{"status": {"loadBalancer": {"ingress": [{"ip": %q}]}}}`, r.Address.Addr())
	_, err := kube.Services.In(l.Kube, corev1.NamespaceDefault).PatchStatus(t.Context(), name, json.RawMessage(status))
	lab.Must(t, err)
	return r
}

// beginOutage makes one group's NetBox hang while the other steps run, which shows that it delays none
// of them. The function that it returns checks how that group's own Services fared.
func beginOutage(t *testing.T, l *lab.Lab) func(*testing.T) {
	s := newSite(t, l, netboxsim.V40)
	s.reserve("192.168.1.90/24", 3)
	setGroup(t, l.Cluster, "outage", s.spec())
	waitReason(t, l.Cluster, "outage", "Valid") // A Service that outruns its group gets a warning of its own.
	working := lab.InGroup("working", "outage")
	working.NoEndpoints = false
	kept := l.CreateExpecting(t, working, "192.168.1.90")[0]
	l.CreateExpecting(t, lab.InGroup("ending", "outage"), "192.168.1.91")
	connection := l.Client.Connect(t, kept)

	back := make(chan struct{})
	var hanging atomic.Bool
	s.always(netboxsim.Fault{Before: func() { hanging.Store(true); <-back }, Instead: netboxsim.HangUp})
	l.CreateService(t, lab.InGroup("pending", "outage"))
	l.DeleteService(t, "ending")
	lab.Eventually(t, "a request to hang", func() error {
		if !hanging.Load() {
			return errors.New("none has arrived")
		}
		return nil
	})
	l.CreateExpecting(t, lab.InGroup("elsewhere", "default"), "192.168.1.128")
	if failed := l.Control.Purelb.Metric(t, "purelb_netbox_operations_total", `result="Unreachable"`); failed > 0 {
		t.Error("another pool's Service waited for a request to NetBox to time out")
	}
	// This one ends before its record can be adopted.
	leftByPureLB(t, l, s, "unadopted", "outage", "192.168.1.99/24")
	lab.Eventually(t, "the controller to see PureLB's Service", func() error {
		if marks.ReadAllocation(l.Service(t, "unadopted")) == nil {
			return errors.New("it has no record of its allocation")
		}
		return nil
	})
	l.DeleteService(t, "unadopted")

	return func(t *testing.T) {
		l.WaitDeleted(t, "ending")
		l.WaitDeleted(t, "unadopted")
		l.WaitEvent(t, "ending", "ReleaseFailed", "outage")
		waitReason(t, l.Cluster, "outage", "Unreachable", "no answer in time")
		l.WaitEvent(t, "pending", "AllocationFailed", "no answer in time")
		lab.Must(t, connection.Check())
		if i := slices.IndexFunc(l.Events(t, "working"), func(e *corev1.Event) bool { return e.Type == corev1.EventTypeWarning }); i >= 0 {
			t.Errorf("the working Service noticed the outage: %s", l.Events(t, "working")[i].Message)
		}

		s.Intercept(nil)
		close(back)
		s.waitTaken(t, kept, l.WaitAddresses(t, "pending", 1)[0])
		waitReason(t, l.Cluster, "outage", "Valid")
	}
}

// restart changes much while no controller runs.
func restart(t *testing.T, l *lab.Lab) {
	s := newSite(t, l, netboxsim.V40)
	s.addStrangers(t, "10.11.0.1/24")
	s.reserve("10.11.0.10/24", 5)
	setGroup(t, l.Cluster, "restart", s.spec())
	addrs := map[string]netip.Addr{}
	for i, name := range []string{"unchanged", "deleted", "reset", "reused", "wiped"} {
		addrs[name] = l.CreateExpecting(t, lab.InGroup(name, "restart"), fmt.Sprint("10.11.0.", 10+i))[0]
	}
	crash(t, l)

	records := s.taken()
	reset, reused := records[2], records[3]
	reset.Status, reset.Description = "reserved", ""
	reused.Description = "now the scanner"
	s.Put(reset)
	s.Put(reused)
	l.DeleteService(t, "deleted")
	l.EditService(t, "wiped", func(svc *corev1.Service) {
		svc.Annotations, svc.Finalizers = map[string]string{marks.AnnotationServiceGroup: "restart"}, nil
	})
	legacy := leftByPureLB(t, l, s, "legacy", "restart", "10.11.0.20/24")
	addrs["legacy"] = legacy.Address.Addr()
	// This one was restored from a backup, with its annotations and without its status.
	s.reserve("10.11.0.30/24", 2)
	addrs["restored"] = netip.MustParseAddr("10.11.0.31")
	l.CreateService(t, lab.InGroup("restored", "restart", marks.AnnotationAllocation, marks.Allocation{Addresses: []netip.Addr{addrs["restored"]}}.String()))
	// The last controller claimed a record for this one, and died before it could write the status.
	unwritten := lab.InGroup("unwritten", "restart")
	unwritten.Edit = func(svc *corev1.Service) { svc.Finalizers = []string{"purelb.io/netbox"} }
	marker := strings.Replace(records[0].Description, string(l.Service(t, "unchanged").UID), string(l.CreateService(t, unwritten).UID), 1)
	s.Put(netboxsim.Record{Address: netip.MustParsePrefix("10.11.0.40/24"), Status: "active", Tenant: "shop", Description: marker})
	l.DeleteService(t, "unwritten")
	startController(t, l)

	l.WaitDeleted(t, "deleted")
	l.WaitDeleted(t, "unwritten")
	if i := slices.IndexFunc(s.taken(), func(r netboxsim.Record) bool { return r.Description == marker || r.ID == records[1].ID }); i >= 0 {
		t.Errorf("its Service is gone, but NetBox still has %+v", s.taken()[i])
	}
	l.WaitEvent(t, "reused", "NetBoxRecordConflict", "now the scanner")
	for _, name := range []string{"unchanged", "reset", "wiped", "legacy", "restored"} {
		s.waitNamed(t, l.Cluster, addrs[name], name)
		lab.Eventually(t, name+" to keep its address, with our marks", func() error {
			svc := l.Service(t, name)
			if got := lab.Addresses(svc); len(got) != 1 || got[0] != addrs[name] || !marks.Marked(svc) || len(svc.Finalizers) != 1 {
				return fmt.Errorf("it has %v, %v and %v", got, svc.Annotations, svc.Finalizers)
			}
			return nil
		})
	}
	if got := s.taken()[0]; got != records[0] {
		t.Errorf("a restart rewrote %+v", got)
	}

	remove(t, l.Cluster, "unchanged", "reset", "reused", "wiped", "legacy", "restored")
	s.waitTaken(t, addrs["reused"])
	if got := s.taken()[0]; got.Writes != reused.Writes {
		t.Errorf("a record that the site took back was written: %+v", got)
	}
	if got := s.Records(func(r netboxsim.Record) bool { return r.ID == legacy.ID })[0]; got.Description != legacy.Description {
		t.Errorf("the site's description is lost: %+v", got)
	}
}
