package marks

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/election"
)

var epoch = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func encodedLease(t *testing.T) (election.Lease, *coordinationv1.Lease) {
	t.Helper()
	at := func(subnet, addr string) election.Presence {
		return election.Presence{Prefix: netip.MustParsePrefix(subnet), Addr: netip.MustParseAddr(addr), MAC: election.MAC{2, 0, 0, 0, 0, 1}, Link: "eth0"}
	}
	lease, obj := election.Lease{Node: "node-a", Drained: true}, &coordinationv1.Lease{}
	lease.Subnets = []election.Presence{at("192.0.2.0/24", "192.0.2.2"), at("2001:db8::/64", "2001:db8::2")}
	lease.Unplugged = []election.Presence{at("198.51.100.0/24", "198.51.100.2")}
	lease.Instance, lease.Duration, lease.Renewed = "uid-1", 30*time.Second, epoch
	if err := EncodeLease(lease, obj); err != nil {
		t.Fatal(err)
	}
	return lease, obj
}

func TestLeaseRoundTrip(t *testing.T) {
	want, obj := encodedLease(t)
	if got := obj.Annotations["purelb.io/subnets"]; got != "192.0.2.0/24,2001:db8::/64" || obj.Name != "purelb-node-node-a" ||
		*obj.Spec.HolderIdentity != "node-a" || obj.Labels["app.kubernetes.io/component"] != "lbnodeagent" {
		t.Errorf("PureLB would not understand %+v", obj)
	}
	got, err := DecodeLease(obj)
	if err != nil || !got.Same(want) || !got.Drained || len(got.Unplugged) != 1 ||
		got.Duration != want.Duration || !got.Renewed.Equal(epoch) || got.Instance != "uid-1" {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestLeasesReadAsPureLBs(t *testing.T) {
	for name, change := range map[string]func(annotations map[string]string){
		"written by PureLB":    func(a map[string]string) { delete(a, wireAnnotation) },
		"taken over by PureLB": func(a map[string]string) { a[instanceAnnotation] = "uid-2" },
		"of a later version":   func(a map[string]string) { a[wireAnnotation] = `{"version":2,"instance":"uid-1"}` },
	} {
		_, obj := encodedLease(t)
		change(obj.Annotations)
		want := []election.Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}, {Prefix: netip.MustParsePrefix("2001:db8::/64")}}
		if got, err := DecodeLease(obj); err != nil || !got.Plain || got.Drained || !slices.Equal(got.Subnets, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadLeases(t *testing.T) {
	for _, tc := range []struct{ key, value, want string }{
		{subnetsAnnotation, "192.0.2.0", `"192.0.2.0"`},
		{subnetsAnnotation, strings.Repeat("10.0.0.0/8,", 2000) + "10.0.0.0/8", "the limit is 1024"},
		{wireAnnotation, "{", "unexpected end"},
		{wireAnnotation, `{"version":1,"otherMACs":["02:00"]}`, `MAC "02:00"`},
		{wireAnnotation, `{"version":1,"subnets":[{"subnet":"10.0.0.0/8","address":"11.0.0.1"}]}`, "11.0.0.1 is not in subnet"},
	} {
		meta := metav1.ObjectMeta{Name: "purelb-node-x", Annotations: map[string]string{tc.key: tc.value}}
		_, err := DecodeLease(&coordinationv1.Lease{ObjectMeta: meta})
		if err == nil || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), tc.key) {
			t.Errorf("%s=%.40s: error %v, want one with %q", tc.key, tc.value, err, tc.want)
		}
	}
}

func TestBareSubnetsAreKeptFromOlderAgents(t *testing.T) {
	lease, obj := encodedLease(t)
	bare := election.Presence{Prefix: netip.MustParsePrefix("10.5.0.0/24"), MAC: election.MAC{2, 5}, Link: "eth5", LinkLocal: netip.MustParseAddr("fe80::5")}
	lease.Subnets, lease.Unplugged = append(lease.Subnets, bare), append(lease.Unplugged, bare)
	if err := EncodeLease(lease, obj); err != nil {
		t.Fatal(err)
	}
	if got, err := DecodeLease(obj); err != nil || !got.Same(lease) {
		t.Errorf("got %+v and %v, want %+v", got, err, lease)
	}
	if older, _, _ := strings.Cut(obj.Annotations[wireAnnotation], `"bare"`); strings.Contains(older, "eth5") {
		t.Errorf("an older agent would refuse %s", older)
	}
}
