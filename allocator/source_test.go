package allocator

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// fakeSource has the addresses that a test has granted, with their masks.
type fakeSource map[netip.Addr]int

func (fakeSource) Pending(*Claim) (Cause, error)     { return CauseUnavailable, nil }
func (fakeSource) Track(*Account, netip.Addr)        {}
func (fakeSource) Trouble(*model.Pool) model.Problem { return model.Problem{} }

func (s fakeSource) Origin(addr netip.Addr) (pool, lost string) {
	if s[addr] == 0 {
		return "", ""
	}
	return "default", ""
}

func (s fakeSource) Describe(addr netip.Addr, record *marks.Allocation) (int, []model.Problem) {
	record.SetNetBoxRecord(netip.PrefixFrom(addr, s[addr]), 42)
	return s[addr], nil
}

// netBoxWorld has a default NetBox group whose Source the test plays.
func netBoxWorld(t *testing.T, fields string) *world {
	w := newWorld(t)
	w.group("default", "netbox: {url: 'https://nb.example/', tenant: shop, "+fields+"}")
	w.ledger.SetSource("default", fakeSource{})
	return w
}

// grant answers the Service's open claim for an address.
func (w *world) grant(key, address string) {
	w.t.Helper()
	claims, p := w.ledger.accounts[key].claims, netip.MustParsePrefix(address)
	at := slices.IndexFunc(claims, func(c *Claim) bool { return c.Open() && c.accepts(p.Addr()) })
	if at < 0 {
		w.t.Fatalf("Service %s does not await %s, or has no finalizer", key, address)
	}
	w.ledger.sources["default"].(fakeSource)[p.Addr()] = p.Bits()
	w.ledger.Grant(w.now, claims[at], p.Addr())
}

func terminating(s *corev1.Service) { s.DeletionTimestamp = &metav1.Time{} }

func TestNetBoxFamiliesArriveTogether(t *testing.T) {
	w := netBoxWorld(t, "aggregation: default")
	if d := w.gets("ns/web", "", families(corev1.IPFamilyPolicyPreferDualStack, corev1.IPv4Protocol, corev1.IPv6Protocol)); !d.Refusal.Quiet {
		t.Errorf("a plain wait is reported: %v", d.Refusal)
	}
	w.grant("ns/web", "192.0.2.10/24")
	w.gets("ns/web", "")
	w.grant("ns/web", "2001:db8::10/64")
	w.gets("ns/web", "192.0.2.10 2001:db8::10")

	w.newLeader()
	if d := w.ledger.Decide(w.now, w.ledger.accounts["ns/web"]); d.Change != nil {
		t.Errorf("a new leader rewrites the Service: %+v", d.Change)
	}
	if got := w.ledger.cfg.Placement(w.services["ns/web"], netip.MustParseAddr("192.0.2.10")).Routes[0].Prefix; got.Bits() != 24 {
		t.Errorf("agents would route %s, want the record's mask", got)
	}
}

func TestForgedMaskWidensNoRoute(t *testing.T) {
	w := netBoxWorld(t, "aggregation: default")
	w.gets("ns/web", "")
	w.grant("ns/web", "192.0.2.10/24")
	w.gets("ns/web", "192.0.2.10")

	wide := netip.MustParsePrefix("192.0.2.10/8")
	forged := marks.Allocation{Addresses: []netip.Addr{wide.Addr()}, Routes: []netip.Prefix{wide}, NetBox: map[netip.Prefix]int64{wide: 42}}
	w.store("ns/web", annotate(marks.AnnotationAllocation, forged.String()))
	if got := w.ledger.cfg.Placement(w.services["ns/web"], wide.Addr()).Routes[0].Prefix; got.Bits() != 24 {
		t.Errorf("agents would route %s", got)
	}
}

func TestNetBoxIsNotAskedForAServiceThatIsRefusedAnyway(t *testing.T) {
	w := netBoxWorld(t, "prefix: 192.0.2.0/24")
	w.refused(w.gets("ns/both", "", families(corev1.IPFamilyPolicyRequireDualStack, corev1.IPv4Protocol, corev1.IPv6Protocol)), CauseFamily, "IPv6")
	w.refused(w.gets("ns/asks", "", asks("192.0.2.7,2001:db8::7")), CauseFamily, "spec.ipFamilies")
	w.refused(w.gets("ns/multi", "", annotate(marks.AnnotationMultiPool, "true")), CauseBadRequest, "NetBox")
	for key, a := range w.ledger.accounts {
		if len(a.claims) > 0 || a.hasFinalizer() {
			t.Errorf("Service %s has a claim or the finalizer", key)
		}
	}
}

func TestNetBoxRecordIsInUseWhileAClaimMayGetIt(t *testing.T) {
	w := netBoxWorld(t, "")
	w.gets("ns/web", "")
	addr, uid := netip.MustParseAddr("192.0.2.10"), string(w.services["ns/web"].UID)
	if !w.ledger.InUse(addr, uid) {
		t.Error("another group's sweep could free the record of a claim in flight")
	}
	w.grant("ns/web", "192.0.2.11/24")
	if w.ledger.InUse(addr, uid) {
		t.Error("a double would never be freed")
	}
}

func TestDeadNetBoxHoldsUpADeletionOnlyForAWhile(t *testing.T) {
	w := netBoxWorld(t, "")
	w.gets("ns/web", "", func(s *corev1.Service) { s.Finalizers = []string{"example.com/other"} })
	w.grant("ns/web", "192.0.2.10/24")
	w.gets("ns/web", "192.0.2.10")

	w.noted(w.gets("ns/web", "", terminating))
	if addr := netip.MustParseAddr("192.0.2.10"); !w.ledger.accounts["ns/web"].hasFinalizer() || len(w.ledger.Releasing("default")) != 1 || len(w.ledger.holders[addr]) > 0 {
		t.Fatal("the Service should keep its finalizer, with its record due for release")
	}
	w.now = w.now.Add(releaseLimit)
	d := w.ledger.Decide(w.now, w.ledger.accounts["ns/web"])
	w.noted(d, reasonReleaseFailed)
	if got := *d.Change.Finalizers; !slices.Equal(got, []string{"example.com/other"}) {
		t.Errorf("the finalizers become %v", got)
	}
}
