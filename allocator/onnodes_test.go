package allocator

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

const everyNode = "10.0.0.1 10.0.0.2 10.0.0.3"

func nodesWorld(t *testing.T) *world {
	w := newWorld(t)
	for i := range 3 {
		name := fmt.Sprint("node-", i)
		w.cluster.Nodes = append(w.cluster.Nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}},
			Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("10.0.0.", i+1)}}},
		})
	}
	w.group("default", "nodeAddresses: {}")
	w.group("lan", local("", "10.0.0.50-10.0.0.60"))
	w.nodes("10.0.0.1/24", "10.0.0.2/24", "10.0.0.3/24")
	return w
}

func ports(numbers ...int32) edit {
	return func(s *corev1.Service) {
		s.Spec.Ports = base.Map(numbers, func(n int32) corev1.ServicePort { return corev1.ServicePort{Port: n} })
	}
}

func TestOnNodesListsTheFittest(t *testing.T) {
	w := nodesWorld(t)
	nodes := w.cluster.Nodes
	w.gets("a/web", everyNode)
	if svc := w.services["a/web"]; marks.Marked(svc) || len(marks.ReadAllocation(svc).Addresses) > 0 {
		t.Errorf("an agent might announce the nodes' addresses: %v", svc.Annotations)
	}
	nodes[0].Spec.Unschedulable = true
	nodes[1].Status.Addresses = append(nodes[1].Status.Addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "203.0.113.2"})
	w.configure()
	w.gets("a/web", "10.0.0.2 203.0.113.2 10.0.0.3")
	down := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	nodes[1].Status.Conditions, nodes[2].Status.Conditions = down, down
	w.configure()
	w.noted(w.gets("a/web", "10.0.0.1"))
	w.group("default", "nodeAddresses: {nodeSelector: {matchLabels: {name: node-2}}}")
	w.noted(w.gets("a/web", "10.0.0.3"), reasonNoFitNode)
	w.group("default", "nodeAddresses: {nodeSelector: {matchLabels: {name: none}}}")
	w.refused(w.gets("a/web", ""), CauseExhausted, "selects no node")
}

func TestOnNodesFollowsEndpoints(t *testing.T) {
	w := nodesWorld(t)
	endpoints, known := []base.Endpoint{{Node: "node-0"}, {Node: "node-1", Ready: true}, {Node: "node-2", IPv6: true, Ready: true}}, true
	w.ledger.Endpoints = func(string) ([]base.Endpoint, bool) { return endpoints, known }
	w.gets("a/web", "10.0.0.2", localPolicy("web"))
	endpoints = endpoints[:1]
	w.gets("a/web", "10.0.0.1")
	endpoints, known = nil, false
	w.gets("a/web", "10.0.0.1")
	known = true
	w.gets("a/web", "")
	w.refused(w.gets("a/other", ""), CausePorts, "Service a/web has port 80/TCP")
}

func TestOnNodesGivesEachPortOnce(t *testing.T) {
	w := nodesWorld(t)
	w.gets("a/old", everyNode, ports(80))
	w.gets("a/new", everyNode, ports(443))
	w.gets("a/udp", everyNode, port(80, corev1.ProtocolUDP))
	// The older Service takes nothing by an edit, not even from under a new leader, and keeps the port that it had.
	w.store("a/old", ports(80, 443))
	w.newLeader()
	w.refused(w.gets("a/old", ""), CausePorts, "Service a/new has port 443/TCP")
	w.gets("a/new", everyNode)
	w.refused(w.gets("a/third", "", ports(80)), CausePorts, "Service a/old")
	w.gets("a/new", "", clusterIP)
	w.gets("a/old", everyNode)

	// A port is booked before the write lands, and through a wiped status.
	w.store("a/x", ports(81))
	w.ledger.Decide(w.now, w.ledger.accounts["a/x"])
	w.refused(w.gets("a/y", "", ports(81)), CausePorts, "Service a/x")
	w.gets("a/x", everyNode)
	w.store("a/x", func(s *corev1.Service) { s.Status = corev1.ServiceStatus{} })
	w.gets("a/y", "")
	w.gets("a/x", everyNode)
	w.delete("a/x")
	w.gets("a/y", everyNode)

	w.store("a/direct", clusterIP, ports(82), func(s *corev1.Service) { s.Spec.ExternalIPs = []string{"10.0.0.2"} })
	w.refused(w.gets("a/z", "", ports(82)), CausePorts, "Service a/direct")
}

func TestOnNodesRefusesTheNodesPorts(t *testing.T) {
	w := nodesWorld(t)
	w.cluster.APIServers = []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:8443")}
	w.cluster.APIURLs = []netip.AddrPort{netip.MustParseAddrPort("10.96.0.1:443")}
	for key, value := range (marks.Process[model.Options]{Port: 9000}).Stamp() {
		w.leases[0].Annotations[key] = value
	}
	w.configure()
	for number, user := range map[int32]string{22: "SSH", 6443: "API server", 8443: "API server", 10250: "kubelet", 2379: "etcd", 7472: "purelb", 9000: "purelb", 31000: "NodePorts"} {
		w.gets("a/web", everyNode, ports(443))
		w.refused(w.gets("a/web", "", ports(443, number)), CausePorts, user, "allowPorts")
	}
	w.group("default", "nodeAddresses: {allowPorts: [22]}")
	w.gets("a/web", everyNode, ports(22))
	w.refused(w.gets("a/v6", "", families(corev1.IPFamilyPolicyRequireDualStack, corev1.IPv4Protocol, corev1.IPv6Protocol)), CauseFamily, "IPv6")
	w.notes(marks.NodeNotes{IPVS: true})
	w.refused(w.gets("a/web", ""), CauseExhausted, "IPVS")
}

func TestOnNodesMovesOnlyWhenAsked(t *testing.T) {
	w := nodesWorld(t)
	w.gets("a/web", everyNode)
	w.gets("a/web", everyNode, func(s *corev1.Service) { s.Annotations = nil })
	w.refused(w.gets("a/web", everyNode, inGroup("typo")), CauseBadRequest, "typo")
	w.gets("a/web", "10.0.0.50", inGroup("lan"))
	w.gets("a/next", everyNode)
	w.refused(w.gets("a/web", "10.0.0.50", inGroup("default")), CausePorts, "a/next")
	w.gets("a/web", everyNode, ports(81))
	if len(w.ledger.holders) > 0 || len(w.services["a/web"].Status.Conditions) != 1 {
		t.Errorf("left behind: %v and %v", w.ledger.holders, w.services["a/web"].Status.Conditions)
	}
	w.group("default", local("", "10.0.0.70-10.0.0.80"))
	w.noted(w.gets("a/next", everyNode), reasonOutsidePool)
	w.gets("a/next", "10.0.0.70", reevaluate)
	w.gets("a/web", "", clusterIP, func(s *corev1.Service) { s.Status.Conditions = w.services["a/web"].Status.Conditions })
	if svc := w.services["a/web"]; len(svc.Status.Conditions) > 0 || len(svc.Annotations) > 1 {
		t.Errorf("left behind: %v and %v", svc.Annotations, svc.Status.Conditions)
	}
}

func TestOnNodesTakesOverFromServiceLB(t *testing.T) {
	w := nodesWorld(t)
	w.cluster.Predecessors = Predecessors{Known: true, ServiceLB: true}
	w.configure()
	w.noted(w.gets("a/web", "10.0.0.1", status("10.0.0.1"), func(s *corev1.Service) { s.Finalizers = []string{marks.CloudFinalizer} }), ReasonForeign)
	w.refused(w.gets("a/other", ""), CausePorts, "a/web")
	w.cluster.Predecessors.ServiceLB = false
	w.configure()
	w.noted(w.gets("a/web", everyNode))
	if left := w.services["a/web"].Finalizers; len(left) > 0 {
		t.Errorf("the finalizers %v would block a deletion", left)
	}
	w.store("a/web", status("10.0.0.1"))
	if !w.ledger.Decide(w.now, w.ledger.accounts["a/web"]).Restores {
		t.Error("a fight with another controller would not be noticed")
	}
}

func TestOnNodesRefusesPortsOfThisCluster(t *testing.T) {
	w := nodesWorld(t)
	// The nodes reach the API server through a proxy on the same address.
	w.cluster.APIServers = []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:6443")}
	w.cluster.Nodes[1].Status.DaemonEndpoints.KubeletEndpoint.Port = 11250
	w.notes(marks.NodeNotes{APIServers: []netip.AddrPort{netip.MustParseAddrPort("10.0.0.1:8443")}})
	w.refused(w.gets("a/web", "", ports(8443)), CausePorts, "API server")
	w.refused(w.gets("a/web", "", ports(11250)), CausePorts, "kubelet")
}

func TestOnNodesLeavesOutTheFloatingAddress(t *testing.T) {
	w := nodesWorld(t)
	// kubelet has taken the floating address for one of its node's.
	node := w.cluster.Nodes[0]
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "10.0.0.9"})
	w.notes(marks.NodeNotes{ControlPlane: &marks.ControlPlane{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.9")}, Ports: []uint16{7443, 8132}}})
	w.gets("a/web", everyNode)
	for _, number := range []int32{7443, 8132} {
		w.refused(w.gets("a/web", "", ports(number)), CausePorts, "API server")
	}
}

func TestOnNodesLeavesOutABrokenProxy(t *testing.T) {
	w := nodesWorld(t)
	for _, state := range []marks.ProxyState{marks.ProxyNotStarted, marks.ProxyRulesGone, marks.ProxyStale} {
		w.notes(marks.NodeNotes{Proxy: state})
		w.noted(w.gets("a/web", "10.0.0.2 10.0.0.3"))
		w.notes(marks.NodeNotes{Proxy: marks.ProxyWorking})
		w.gets("a/web", everyNode)
	}
	w.notes(marks.NodeNotes{Proxy: marks.ProxyStale})
	w.group("default", "nodeAddresses: {nodeSelector: {matchLabels: {name: node-0}}}")
	w.noted(w.gets("a/web", "10.0.0.1"), reasonNoFitNode)
}

func TestOnNodesNoEditKeepsAForbiddenPort(t *testing.T) {
	pasted := func(addrs ...string) edit {
		return annotate(marks.AnnotationAllocation, marks.Allocation{Addresses: base.Map(addrs, netip.MustParseAddr)}.String())
	}
	for name, change := range map[string]edit{
		"ignored by kube-vip":    annotate("kube-vip.io/ignore", "true"),
		"a pasted record":        pasted("10.0.0.50"),
		"a record of every node": pasted("10.0.0.1", "10.0.0.2", "10.0.0.3"),
		"a bad request":          asks("nonsense"),
		"being deleted": func(s *corev1.Service) {
			s.Finalizers, s.DeletionTimestamp = []string{"example.com/backup"}, new(metav1.Now())
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := nodesWorld(t)
			w.gets("a/web", everyNode)
			w.gets("a/web", "", change, ports(22))
		})
		t.Run(name+", under a new leader", func(t *testing.T) {
			w := nodesWorld(t)
			w.gets("a/web", everyNode)
			w.store("a/web", change, ports(22))
			w.net = Network{} // It reads the Services first.
			w.newLeader()
			w.configure()
			w.gets("a/web", "")
		})
	}
}
