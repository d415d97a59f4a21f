//go:build linux

package lab

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
)

const (
	podSubnet4 = "10.244.0.0/16"
	podSubnet6 = "fd00:244::/48"
)

// Node is a host that is a Node of the cluster.
type Node struct {
	*Host
	// KubeProxy is nil without Options.KubeProxy.
	KubeProxy *Process

	pod *Host    // the node's one pod, a backend for any Service
	own *Network // only its subnets are set: the node is number 1, and the pod number 2

	canStall bool // the switch has the rules that Stall needs
}

func (l *Lab) newNode(t T, network *Network, name string, number int) *Node {
	t.Helper()
	n := &Node{Host: network.AddHost(t, name, number), pod: l.NewHost(t, name+"-pod")}
	l.Nodes = append(l.Nodes, n)
	n.own = &Network{
		Subnet4: netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", len(l.Nodes))),
		Subnet6: netip.MustParsePrefix(fmt.Sprintf("fd00:244:0:%d::/64", len(l.Nodes))),
	}
	n.pod.serveBackend(t)
	n.atBoot(t, n.connectPod)
	n.routePodOn(t, l.Router)
	for _, other := range l.Others(n) {
		if other.network == network { // Others go through the router.
			n.routePodOn(t, other.Host)
			other.routePodOn(t, n.Host)
		}
	}
	return n
}

func (n *Node) routePodOn(t T, h *Host) {
	h.atBoot(t, func(t T) {
		h.Route(t, n.own.Subnet4, n.IPv4)
		h.Route(t, n.own.Subnet6, n.IPv6)
	})
}

func (n *Node) connectPod(t T) {
	t.Helper()
	n.forward(t)
	_ = n.pod.Do(func() error { return withLink("eth0", netlink.LinkDel) }) // Left by the previous boot, if any.
	Must(t, n.Do(func() error { return netlink.LinkAdd(veth("cni0", n.pod, "eth0")) }))
	configure := func(h *Host, link string, number int) {
		v4, v6 := n.own.addresses(number)
		Must(t, h.Do(func() error {
			return bringUp(link, netip.PrefixFrom(v4, 24), netip.PrefixFrom(v6, 64),
				netip.MustParsePrefix(fmt.Sprintf("fe80::%d/64", number)))
		}))
	}
	configure(n.Host, "cni0", 1)
	configure(n.pod, "eth0", 2)
	gateway4, gateway6 := n.own.addresses(1)
	n.pod.routeDefault(t, gateway4, gateway6)
}

// join registers the Node and starts its kube-proxy.
func (n *Node) join(t T) {
	t.Helper()
	l := n.lab
	_, err := kube.Nodes.In(l.Kube, "").Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   n.Name,
			Labels: map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux"},
		},
		Spec: corev1.NodeSpec{PodCIDRs: []string{n.own.Subnet4.String(), n.own.Subnet6.String()}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: n.IPv4.String()},
				{Type: corev1.NodeInternalIP, Address: n.IPv6.String()},
				{Type: corev1.NodeHostName, Address: n.Name},
			},
			Conditions: readyCondition(corev1.ConditionTrue),
		},
	})
	Must(t, err)
	if l.options.KubeProxy {
		n.atBoot(t, n.StartKubeProxy)
	}
}

// StartKubeProxy starts the node's kube-proxy again after a test has ended it.
func (n *Node) StartKubeProxy(t T) {
	t.Helper()
	mode := "nftables"
	if slices.Contains(n.lab.options.IPTablesOn, n.Name) {
		mode = "iptables"
	}
	n.KubeProxy = n.Start(t, "kube-proxy", "--kubeconfig", n.lab.Kubeconfig, "--proxy-mode="+mode,
		"--cluster-cidr="+podSubnet4+","+podSubnet6,
		// These keep it away from settings of the whole machine.
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
		"--oom-score-adj=0")
}

// SetReady sets the Node's Ready condition. Nothing else does: a node that is powered off stays Ready.
func (n *Node) SetReady(t T, status corev1.ConditionStatus) {
	t.Helper()
	nodes := kube.Nodes.In(n.lab.Kube, "")
	Eventually(t, "an update of "+n.Name, func() error {
		node, err := nodes.Get(ctx, n.Name)
		if err == nil {
			node.Status.Conditions = readyCondition(status)
			_, err = nodes.UpdateStatus(ctx, node)
		}
		return err
	})
}

func readyCondition(status corev1.ConditionStatus) []corev1.NodeCondition {
	now := metav1.Now()
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastHeartbeatTime: now, LastTransitionTime: now}}
}
