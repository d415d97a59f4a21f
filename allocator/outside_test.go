package allocator

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/model/marks"
	"purelb/netbox"
)

// netBoxWorld has a default NetBox group whose worker the test plays.
func netBoxWorld(t *testing.T, fields string) *world {
	w := newWorld(t)
	w.group("default", "netbox: {url: 'https://nb.example/', tenant: shop, "+fields+"}")
	w.ledger.outside.sources["default"] = &source{pool: w.ledger.cfg.Pool("default")}
	return w
}

// grant answers the Service's open claim for an address.
func (w *world) grant(key, address string) {
	w.t.Helper()
	a, record := w.ledger.accounts[key], netbox.Record{ID: 42, Address: netip.MustParsePrefix(address)}
	at := slices.IndexFunc(a.claims, func(c *claim) bool { return c.awaits(record.Address.Addr()) })
	if at < 0 || !a.finalized() {
		w.t.Fatalf("Service %s does not await %s, or has no finalizer", key, address)
	}
	w.ledger.grant(w.now, a, a.claims[at], record)
}

func terminating(s *corev1.Service) { s.DeletionTimestamp = &metav1.Time{} }

func TestNetBoxFamiliesArriveTogether(t *testing.T) {
	w := netBoxWorld(t, "aggregation: default")
	if d := w.gets("ns/web", "", families(corev1.IPFamilyPolicyPreferDualStack, corev1.IPv4Protocol, corev1.IPv6Protocol)); !d.refusal.quiet {
		t.Errorf("a plain wait is reported: %v", d.refusal)
	}
	w.grant("ns/web", "192.0.2.10/24")
	w.gets("ns/web", "")
	w.grant("ns/web", "2001:db8::10/64")
	w.gets("ns/web", "192.0.2.10 2001:db8::10")

	w.newLeader()
	if d := w.ledger.decide(w.now, w.ledger.accounts["ns/web"]); d.patch != nil {
		t.Errorf("a new leader rewrites the Service: %+v", d.patch)
	}
	if got := w.ledger.cfg.Placement(w.services["ns/web"], netip.MustParseAddr("192.0.2.10")).Routes[0].Prefix; got.Bits() != 24 {
		t.Errorf("agents would route %s, want the record's mask", got)
	}
}

func TestForgedMaskWidensNoRouteBeyondThePrefix(t *testing.T) {
	w := netBoxWorld(t, "aggregation: default, prefix: 192.0.2.0/24")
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

func TestForgedMarksAdoptNoRecordOfANode(t *testing.T) {
	w := netBoxWorld(t, "")
	w.nodes("192.0.2.1/24")
	for address, want := range map[string]bool{"192.0.2.1": false, "192.0.2.10": true} {
		w.store("ns/"+address, marked, annotate(marks.AnnotationAllocatedFrom, "default"), status(address))
		w.settle("ns/" + address)
		addr := netip.MustParseAddr(address)
		if r := w.ledger.outside.records[addr]; (r != nil && w.ledger.adoptable(addr, r)) != want {
			t.Errorf("%s: adoptable should be %t", addr, want)
		}
	}
}

func TestNetBoxIsNotAskedForAServiceThatIsRefusedAnyway(t *testing.T) {
	w := netBoxWorld(t, "prefix: 192.0.2.0/24")
	w.refused(w.gets("ns/both", "", families(corev1.IPFamilyPolicyRequireDualStack, corev1.IPv4Protocol, corev1.IPv6Protocol)), causeFamily, "IPv6")
	w.refused(w.gets("ns/asks", "", asks("192.0.2.7,2001:db8::7")), causeFamily, "spec.ipFamilies")
	w.refused(w.gets("ns/multi", "", annotate(marks.AnnotationMultiPool, "true")), causeBadRequest, "NetBox")
	for key, a := range w.ledger.accounts {
		if len(a.claims) > 0 || a.finalized() {
			t.Errorf("Service %s has a claim or the finalizer", key)
		}
	}
}

func TestNetBoxRecordIsInUseWhileAClaimMayGetIt(t *testing.T) {
	w := netBoxWorld(t, "")
	w.gets("ns/web", "")
	record := netbox.Record{Address: netip.MustParsePrefix("192.0.2.10/24"), ServiceUID: string(w.services["ns/web"].UID)}
	if !w.ledger.inUse(record) {
		t.Error("another group's sweep could free the record of a claim in flight")
	}
	w.grant("ns/web", "192.0.2.11/24")
	if w.ledger.inUse(record) {
		t.Error("a double would never be freed")
	}
}

func TestDeadNetBoxHoldsUpADeletionOnlyForAWhile(t *testing.T) {
	w := netBoxWorld(t, "")
	w.gets("ns/web", "", func(s *corev1.Service) { s.Finalizers = []string{"example.com/other"} })
	w.grant("ns/web", "192.0.2.10/24")
	w.gets("ns/web", "192.0.2.10")

	w.noted(w.gets("ns/web", "", terminating))
	if addr := netip.MustParseAddr("192.0.2.10"); !w.ledger.accounts["ns/web"].finalized() || w.ledger.outside.records[addr] == nil || len(w.ledger.holders[addr]) > 0 {
		t.Fatal("the Service should keep its finalizer, with its record due for release")
	}
	w.now = w.now.Add(departureLimit)
	d := w.ledger.decide(w.now, w.ledger.accounts["ns/web"])
	w.noted(d, reasonReleaseFailed)
	if got := *d.patch.Metadata.Finalizers; !slices.Equal(got, []string{"example.com/other"}) {
		t.Errorf("the finalizers become %v", got)
	}
}
