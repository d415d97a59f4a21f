package convert

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

func service(address, announcing string) *corev1.Service {
	svc := &corev1.Service{}
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
	svc.Annotations = map[string]string{
		marks.AnnotationAllocatedBy: marks.Brand,
		marks.AnnotationAnnouncing + string(model.FamilyOf(netip.MustParseAddr(address))): announcing,
	}
	return svc
}

func TestPlaceFromAClustersRecords(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: "10.0.1.11"}, {Address: "node-a"}, {Address: "172.16.0.5"}}}}
	network := observe([]*corev1.Node{node}, []*corev1.Service{
		service("10.0.1.241", "node-a,eth0"), service("fd00::1", "node-a,eth0"),
		service("10.5.0.1", ""), service("172.16.0.5", "node-a,kube-lb0"),
	})
	for _, tc := range []struct{ why, pool, subnet, want string }{
		{"a node is in the subnet", "10.0.1.128/28", "10.0.1.0/24", "local"},
		{"no node is in the subnet", "192.0.2.0/28", "192.0.2.0/24", "remote"},
		{"the subnet is too narrow, but an agent announced locally", "10.0.1.240/28", "10.0.1.240/28", "local"},
		{"the subnet is too wide, and no agent announced locally", "10.5.0.0/24", "10.0.0.0/8", "remote"},
		{"a node lists a Service's address as its own", "172.16.0.0/28", "172.16.0.0/24", "remote"},
		{"nodes list no IPv6 address, but an agent announced locally", "fd00::/120", "fd00::/64", "local"},
		{"nothing is known of the range", "fd00:1::/120", "fd00:1::/64", "unknown"},
	} {
		r, err := read.ParsePool(tc.pool)
		if err != nil {
			t.Fatal(err)
		}
		r.Subnet = netip.MustParsePrefix(tc.subnet)
		got, s := "unknown", split{}
		if known := network.classify(entry{r, r.First.BitLen()}, &s); known && len(s.local) > 0 {
			got = "local"
		} else if known {
			got = "remote"
		}
		if got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.why, got, tc.want)
		}
	}
}

func TestCutPutsEachAddressOnItsSideOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		address := rapid.Map(rapid.Byte(), func(b byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, b}) })
		var network Network
		for i := range rapid.IntRange(0, 4).Draw(t, "subnets") {
			network.Subnets = append(network.Subnets, netip.PrefixFrom(address.Draw(t, fmt.Sprint("subnet ", i)), rapid.IntRange(24, 32).Draw(t, "bits")))
		}
		ends := slices.SortedFunc(slices.Values(rapid.SliceOfN(address, 2, 2).Draw(t, "ends")), netip.Addr.Compare)
		whole, s := model.Range{First: ends[0], Last: ends[1]}, split{}
		network.cut(whole, &s)
		for addr := netip.MustParseAddr("192.0.2.0"); addr != netip.MustParseAddr("192.0.3.0"); addr = addr.Next() {
			count := func(ranges []model.Range) int {
				return len(slices.DeleteFunc(slices.Clone(ranges), func(r model.Range) bool { return !r.Contains(addr) }))
			}
			var want [2]int
			if whole.Contains(addr) {
				want = [2]int{0, 1}
				if slices.ContainsFunc(network.Subnets, func(p netip.Prefix) bool { return p.Contains(addr) }) {
					want = [2]int{1, 0}
				}
			}
			if got := [2]int{count(s.local), count(s.remote)}; got != want {
				t.Fatalf("%s is in %v local and remote ranges of %v, want %v", addr, got, s, want)
			}
		}
	})
}
