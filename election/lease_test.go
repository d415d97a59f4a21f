package election

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestHashIsPureLBs(t *testing.T) {
	for _, tc := range []struct {
		node string
		addr netip.Addr
		want string
	}{
		{"node-c", vip4, "39f2d7a8"},
		{"node-b", vip4, "6e9fb809"},
		{"node-a", vip4, "d4b84135"},
		{"node-b", vip6, "21d5668f"},
		{"node-a", vip6, "5525059d"},
		{"node-c", vip6, "d30d3eb7"},
	} {
		if sum := hash(tc.node, tc.addr); hex.EncodeToString(sum[:4]) != tc.want {
			t.Errorf("%s#%s hashes to %x, want %s", tc.node, tc.addr, sum[:4], tc.want)
		}
	}
}

func TestRank(t *testing.T) {
	here := []Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}}
	for name, tc := range map[string]struct {
		vip    VIP
		nodes  map[string]Node
		change func(leases []Lease)
		want   string
	}{
		"by hash":      {want: "cba"},
		"other subnet": {change: func(l []Lease) { l[2].Subnets = nil }, want: "ba"},
		"unwell":       {nodes: map[string]Node{"node-c": {Excluded: true}, "node-b": {NotReady: true}}, want: "abc"},
		"drained":      {change: func(l []Lease) { l[2].Drained = true }, want: "bac"},
		"tiers":        {vip: onlyOn(map[string]int{"node-a": 0, "node-b": 1}), want: "ab"},
		"weights":      {vip: VIP{Nodes: map[string]Preference{"node-a": {Weight: 2}, "node-b": {Weight: 1}}}, want: "abc"},
		"PureLB has the lowest hash": {
			vip: onlyOn(map[string]int{"node-a": 0}), change: func(l []Lease) { l[2].Plain = true }, want: "ca",
		},
		"PureLB has not": {
			nodes: map[string]Node{"node-c": {Drained: true}}, change: func(l []Lease) { l[1].Plain = true }, want: "ac",
		},
	} {
		leases := []Lease{{Node: "node-a", Subnets: here}, {Node: "node-b", Subnets: here}, {Node: "node-c", Subnets: here}}
		if tc.change != nil {
			tc.change(leases)
		}
		tc.vip.Addr = vip4
		if got := strings.ReplaceAll(strings.Join(Rank(tc.vip, leases, tc.nodes), ""), "node-", ""); got != tc.want {
			t.Errorf("%s: order %s, want %s", name, got, tc.want)
		}
	}
}

func encodedLease(t *testing.T) (Lease, *coordinationv1.Lease) {
	t.Helper()
	m, prefix := New("node-a"), netip.MustParsePrefix
	m.SetLinks(epoch, []Link{
		{Index: 2, Name: "eth0", MAC: MAC{2, 0, 0, 0, 0, 1}, Carrier: true, Addrs: []netip.Prefix{
			prefix("2001:db8::2/64"), prefix("192.0.2.2/24"), prefix("192.0.2.3/24"),
		}},
		{Index: 3, Name: "eth1", MAC: MAC{2, 0, 0, 0, 0, 2}, Addrs: []netip.Prefix{prefix("198.51.100.2/24")}},
	})
	m.SetNode(epoch, "node-a", Node{Drained: true})
	lease, obj := m.Lease(), &coordinationv1.Lease{}
	lease.Instance, lease.Duration, lease.Renewed = "uid-1", 30*time.Second, epoch
	if err := lease.Encode(obj); err != nil {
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
		want := []Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24")}, {Prefix: netip.MustParsePrefix("2001:db8::/64")}}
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
