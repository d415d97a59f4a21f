package overview

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/election"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

func TestSimulatedDrainFollowsTheAgentsRules(t *testing.T) {
	for name, tc := range map[string]struct {
		holderProxy, otherProxy marks.ProxyState
		otherDrained            bool
		want                    string
	}{
		"a fit node":                            {want: "node-b"},
		"a drained node":                        {otherDrained: true},
		"a node without kube-proxy":             {otherProxy: marks.ProxyRulesGone},
		"neither has kube-proxy":                {holderProxy: marks.ProxyRulesGone, otherProxy: marks.ProxyRulesGone, want: "node-b"},
		"a drained node, alone with kube-proxy": {holderProxy: marks.ProxyRulesGone, otherDrained: true, want: "node-b"},
	} {
		s := snapshotOf(balancer("192.0.2.9", map[string]string{
			marks.AnnotationAllocatedBy: marks.Brand, marks.AnnotationPoolType: model.TypeLocal, marks.AnnotationAnnouncing + "IPv4": "node-a,eth0,192.0.2.9",
		}), false)
		other := *s.Members[0]
		other.Subnets = []election.Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Addr: netip.MustParseAddr("192.0.2.2")}}
		other.Node, other.Drained, other.Notes.Proxy = "node-b", tc.otherDrained, tc.otherProxy
		s.Members[0].Notes.Proxy = tc.holderProxy
		s.Members, s.Nodes = append(s.Members, &other), append(s.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-b"}})
		s.index(nil)
		if got := s.SimulateDrain("node-a"); len(got) != 1 || got[0].To != tc.want {
			t.Errorf("%s: got %+v, want a move to %q", name, got, tc.want)
		}
	}
}
