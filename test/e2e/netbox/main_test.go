//go:build linux

// Package netbox_test runs the real binary, API server and kernel against a simulated NetBox.
package netbox_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/test/lab"
	"purelb/test/netboxsim"
)

func TestMain(m *testing.M) { lab.Main(m) }

const tokenEnv = "NETBOX_USER_TOKEN=" + netboxsim.Token

// site is a simulated NetBox on the lab's router, with the tenant "shop".
type site struct {
	*netboxsim.Server
	url     string
	callers sync.Map
}

// sites gives each site a port that no other has had: a group may outlive its site, and goes on calling it.
var sites atomic.Int32

func newSite(t *testing.T, l *lab.Lab, version netboxsim.Version) *site {
	port := 10000 + int(sites.Add(1))
	listener := l.Router.Listen(t, port)
	s := &site{Server: netboxsim.New(version), url: fmt.Sprintf("http://%s:%d", l.Router.IPv4, port)}
	s.AddTenant("shop")
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.callers.Store(netip.MustParseAddrPort(r.RemoteAddr).Addr().Unmap(), true)
		s.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return s
}

// spec is a group of the site's reserved records, or of these prefixes.
func (s *site) spec(prefixes ...string) purelbv2.NetboxSpec {
	for _, prefix := range prefixes {
		s.AddPrefix(prefix, 0)
	}
	return purelbv2.NetboxSpec{URL: s.url + "/", Tenant: "shop", Prefix: strings.Join(prefixes, ",")}
}

// reserve adds n free records, from first on.
func (s *site) reserve(first string, n int) {
	start := netip.MustParsePrefix(first)
	for addr := start.Addr(); n > 0; addr, n = addr.Next(), n-1 {
		s.Put(netboxsim.Record{Address: netip.PrefixFrom(addr, start.Bits()), Status: "reserved", Tenant: "shop"})
	}
}

// taken returns the records that are in use or marked, but for those of addStrangers.
func (s *site) taken() []netboxsim.Record {
	return s.Records(func(r netboxsim.Record) bool {
		return r.Comments != strangerMark && (r.Status != "reserved" || strings.HasPrefix(r.Description, "lb/"))
	})
}

// waitTaken waits until NetBox shows exactly these addresses as taken.
func (s *site) waitTaken(t *testing.T, want ...netip.Addr) {
	t.Helper()
	want = slices.SortedFunc(slices.Values(want), netip.Addr.Compare)
	lab.Eventually(t, fmt.Sprint("NetBox to show just ", want), func() error {
		got := s.taken()
		if !slices.EqualFunc(got, want, func(r netboxsim.Record, a netip.Addr) bool { return r.Address.Addr() == a && r.Status == "active" }) {
			return fmt.Errorf("it has %d: %+v", len(got), got[:min(len(got), 10)])
		}
		return nil
	})
}

// waitNamed waits until the record of addr names the cluster and the Service.
func (s *site) waitNamed(t *testing.T, c *lab.Cluster, addr netip.Addr, name string) {
	t.Helper()
	system, err := kube.Namespaces.In(c.Kube, "").Get(t.Context(), "kube-system")
	lab.Must(t, err)
	start := fmt.Sprintf("lb/%s/%s/", system.UID, c.Service(t, name).UID)
	lab.Eventually(t, fmt.Sprintf("the record of %s to name %s", addr, name), func() error {
		got := s.Records(func(r netboxsim.Record) bool { return r.Address.Addr() == addr })
		if len(got) != 1 || got[0].Status != "active" || !strings.HasPrefix(got[0].Description, start) || !strings.HasSuffix(got[0].Description, " default/"+name) {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
}

const strangerMark = "not purelb's"

// addStrangers adds five records that we may not touch, from first on, and fails t at its end if one was written.
func (s *site) addStrangers(t *testing.T, first string) {
	start := netip.MustParsePrefix(first)
	addr := start.Addr()
	for _, r := range []netboxsim.Record{
		{Status: "active", Tenant: "shop", Description: "printer"},
		{Status: "active", Tenant: "shop"},
		{Status: "active", Tenant: "shop", Description: "lb/another-cluster/uid/r1 default/web"},
		{Status: "reserved", Tenant: "shop", Assigned: true},
		{Status: "reserved", Tenant: "bank"},
	} {
		r.Address, r.Comments = netip.PrefixFrom(addr, start.Bits()), strangerMark
		s.Put(r)
		addr = addr.Next()
	}
	isStranger := func(r netboxsim.Record) bool { return r.Comments == strangerMark }
	before := s.Records(isStranger)
	t.Cleanup(func() {
		if after := s.Records(isStranger); !slices.Equal(before, after) {
			t.Errorf("records that are not ours were written:\n%+v\n%+v", before, after)
		}
	})
}

// always gives every request the same fault, until Intercept(nil).
func (s *site) always(fault netboxsim.Fault) {
	s.Intercept(func(netboxsim.Request) netboxsim.Fault { return fault })
}

// setGroup creates or replaces a NetBox group in the install namespace.
func setGroup(t *testing.T, c *lab.Cluster, name string, spec purelbv2.NetboxSpec) {
	t.Helper()
	groups := kinds.ServiceGroups.In(c.Kube, lab.Namespace)
	_, err := groups.Create(t.Context(), &purelbv2.ServiceGroup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: purelbv2.ServiceGroupSpec{Netbox: &spec}})
	if apierrors.IsAlreadyExists(err) {
		text, _ := json.Marshal(spec)
		c.Kubectl(t, "-n", lab.Namespace, "patch", "servicegroup", name, "--type=json", "-p", `[{"op":"replace","path":"/spec/netbox","value":`+string(text)+`}]`)
		return
	}
	lab.Must(t, err)
}

// waitReason waits until the Ready condition of a group's current spec has that reason and those words.
func waitReason(t *testing.T, c *lab.Cluster, group, reason string, words ...string) {
	t.Helper()
	c.WaitGroupCondition(t, group, reason, func(ready *metav1.Condition) bool {
		return ready.Reason == reason && (ready.Status == metav1.ConditionTrue) == (reason == "Valid")
	}, words...)
}

func remove(t *testing.T, c *lab.Cluster, names ...string) {
	t.Helper()
	for _, name := range names {
		c.DeleteService(t, name)
	}
	for _, name := range names {
		c.WaitDeleted(t, name)
	}
}

// crash kills the controller. It then deletes the leader Lease, so that the next one need not wait it out.
func crash(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Control.Purelb.Kill(t)
	lab.Must(t, kube.Leases.In(l.Kube, lab.Namespace).Delete(t.Context(), kube.LeaderLease, ""))
}

// startController runs the controller on the control host, so that NetBox can tell it from the agents.
func startController(t *testing.T, l *lab.Lab) {
	l.Control.Purelb.Env = []string{tokenEnv}
	l.Control.Purelb.Start(t, "controller", "--log-level=debug")
	l.Control.Purelb.WaitReady(t)
}
