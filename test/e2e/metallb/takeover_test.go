//go:build linux

package metallb

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/ops/metallb"
	"purelb/test/lab"
)

// likeMetalLBsCRDs makes our CRDs differ from themselves as MetalLB's do: no conditions, no
// AddressPool, and a conversion webhook.
func likeMetalLBsCRDs(t *testing.T, l *lab.Lab) {
	l.Kubectl(t, "patch", "crd", "ipaddresspools.metallb.io", "--type=json", "-p",
		`[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions"}]`)
	l.Kubectl(t, "patch", "crd", "bgppeers.metallb.io", "--type=merge", "-p",
		`{"spec":{"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"service":{"name":"metallb-webhook-service","namespace":"metallb-system"}}}}}}`)
	lab.Must(t, kube.CRDs.In(l.Kube, "").Delete(t.Context(), "addresspools.metallb.io", ""))
}

// removeLeftovers runs the commands that Detect gives for the leftovers, which must have these words.
func removeLeftovers(t *testing.T, l *lab.Lab, running bool, words ...string) {
	t.Helper()
	found, err := metallb.Detect(t.Context(), l.Kube)
	lab.Must(t, err)
	if found = slices.DeleteFunc(found, func(l metallb.Leftover) bool { return l.Running != running }); len(found) != len(words) {
		t.Fatalf("found %+v, want %q", found, words)
	}
	for i, leftover := range found {
		if !strings.Contains(leftover.Message, words[i]) {
			t.Errorf("got %q, want %q in it", leftover.Message, words[i])
		}
		command, _, _ := strings.Cut(leftover.Fix, " (")
		l.Kubectl(t, strings.Fields(strings.ReplaceAll(command, "'", ""))[1:]...)
	}
}

func port(number int32) func(*corev1.Service) {
	return func(s *corev1.Service) { s.Spec.Ports = []corev1.ServicePort{{Name: "web", Port: number}} }
}

func TestTakeover(t *testing.T) {
	const oldPrefix, newPrefix = "metallb.universe.tf/", "metallb.io/"
	l := lab.New(t, lab.Options{KubeProxy: true, Enable: []string{"metallb", "metallb-config"}})
	a, b, c := l.Nodes[0], l.Nodes[1], l.Nodes[2]
	vlan := l.AddNetwork(t, "vlan", "192.168.2.0/24", "2001:db8:2::/64")
	vlan.Attach(t, b.Host, 12)
	l.Kubectl(t, "label", "node", c.Name, "edge=yes")
	// Before purelb starts, since nothing shows when its watch has brought a namespace's labels.
	l.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: retail}}}")
	likeMetalLBsCRDs(t, l)
	l.Apply(t, object("IPAddressPool", "lan", "addresses: [192.168.1.200 - 192.168.1.209, '2001:db8:1:0:1::/80']")+
		object("IPAddressPool", "kept", "addresses: [192.168.1.217/30], autoAssign: false")+
		object("L2Advertisement", "lan", "ipAddressPools: [lan, kept]")+lab.ReadFile(t, "testdata/install.yaml"))

	held := map[string][]string{}
	for _, left := range []struct {
		lab.Service
		addresses []string
	}{
		{lab.Service{Name: "plain", Annotations: map[string]string{newPrefix + "ip-allocated-from-pool": "lan"}}, []string{"192.168.1.200"}},
		{lab.Service{Name: "dual", Families: lab.DualStack}, []string{"192.168.1.207", "2001:db8:1:0:1::7"}},
		{lab.Service{Name: "local", Local: true, On: []*lab.Node{b}}, []string{"192.168.1.202"}},
		{lab.Service{Name: "named", Annotations: map[string]string{oldPrefix + "address-pool": "kept", oldPrefix + "ip-allocated-from-pool": "renamed"}}, []string{"192.168.1.218"}},
		{lab.Service{Name: "pinned", Edit: func(s *corev1.Service) { s.Spec.LoadBalancerIP = "192.168.1.219" }}, []string{"192.168.1.219"}},
		{lab.Service{Name: "share-1", Annotations: map[string]string{oldPrefix + "allow-shared-ip": "key"}}, []string{"192.168.1.205"}},
		{lab.Service{Name: "share-2", Annotations: map[string]string{newPrefix + "allow-shared-ip": "key"}, Edit: port(81)}, []string{"192.168.1.205"}},
		{lab.Service{Name: "classy", Edit: func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("metallb") }}, []string{"192.168.1.209"}},
	} {
		leftByMetalLB(t, l, left.Service, left.addresses...)
		held[left.Name] = left.addresses
	}
	// It sorts first, and would take 192.168.1.200 from a controller that did not look before it chose.
	l.CreateService(t, lab.Service{Name: "a-newcomer"})
	held["a-newcomer"] = []string{"192.168.1.201"}
	unchanged := func(t *testing.T) {
		t.Helper()
		for name, want := range held {
			if got := l.WaitAddresses(t, name, len(want)); !slices.Equal(got, addrs(want...)) {
				t.Errorf("Service %s has %v, want %v", name, got, want)
			}
			for _, addr := range addrs(want...) {
				l.Client.WaitFetch(t, addr)
			}
		}
	}

	lab.Step(t, "a running MetalLB is named, with commands that stop it", func(t *testing.T) {
		lab.WantText(t, l.CLI(t, "status").Stdout, "MetalLB is still running", "kubectl -n metallb-system delete deployment controller")
		removeLeftovers(t, l, true, "Deployment metallb-system/controller", "DaemonSet metallb-system/metallb-speaker")
		l.StartAll(t, "all", "--metallb", "--metallb-class=metallb")
	})

	t.Run("no address changes", func(t *testing.T) {
		unchanged(t)
		if holder := l.WaitHolder(t, addrs("192.168.1.202")[0]); holder != b {
			t.Errorf("%s holds the address of a Service whose only pod is on %s", holder.Name, b.Name)
		}
		if got := l.Service(t, "named").Annotations[marks.AnnotationMetalLBPool]; got != "kept" {
			t.Errorf("the pool is recorded as %q", got)
		}
		waitPool(t, l.Cluster, "lan", "counts a shared address once", func(p *mlb.IPAddressPool) bool {
			s := p.Status
			return s.AssignedIPv4 == 6 && s.AvailableIPv4 == 4 && s.AssignedIPv6 == 1 && s.AvailableIPv6 == 1<<48-1
		})
	})

	t.Run("orphaned webhooks are named, with commands that remove them", func(t *testing.T) {
		const fix = "kubectl delete validatingwebhookconfiguration metallb-webhook-configuration"
		lab.WantText(t, l.CLI(t, "status").Stdout, "is orphaned", fix)
		doctor := a.Spawn(t, lab.Command{Args: []string{"purelb", "doctor"}, Env: []string{"KUBECONFIG=" + l.Kubeconfig}})
		doctor.Wait(t)
		lab.WantText(t, doctor.Log(), "is orphaned", fix)
		removeLeftovers(t, l, false, "metallb-webhook-configuration, is orphaned", "bgppeers.metallb.io still converts")
		removeLeftovers(t, l, false)
		lab.Eventually(t, "the API server forgets the webhook", func() error {
			if r := l.TryApply(t, object("IPAddressPool", "huge", "addresses: ['2001:db8:9::/64'], autoAssign: false")); r.Code != 0 {
				return fmt.Errorf("%s", r)
			}
			return nil
		})
		waitPool(t, l.Cluster, "huge", "caps its count", func(p *mlb.IPAddressPool) bool { return p.Status.AvailableIPv6 == math.MaxInt64 })
	})

	t.Run("annotations under both prefixes", func(t *testing.T) {
		l.CreateExpecting(t, lab.Service{Name: "old", Annotations: map[string]string{oldPrefix + "address-pool": "kept"}}, "192.168.1.216")
		l.CreateExpecting(t, lab.Service{Name: "new-wins", Annotations: map[string]string{oldPrefix + "address-pool": "kept", newPrefix + "address-pool": ""}}, "192.168.1.203")
		l.CreateExpecting(t, lab.Service{Name: "exact", Families: lab.DualStack, Annotations: map[string]string{newPrefix + "loadBalancerIPs": "192.168.1.208, 2001:db8:1:0:1::8"}},
			"192.168.1.208", "2001:db8:1:0:1::8")
		l.CreateExpecting(t, lab.Service{Name: "share-3", Edit: port(82), Annotations: map[string]string{newPrefix + "allow-shared-ip": "key", oldPrefix + "loadBalancerIPs": "192.168.1.205"}}, "192.168.1.205")
		l.CreateService(t, lab.Service{Name: "at-odds", Annotations: map[string]string{newPrefix + "address-pool": "kept", newPrefix + "loadBalancerIPs": "192.168.1.206"}})
		l.WaitEvent(t, "at-odds", "AllocationFailed", `is in pool "lan"`)
	})

	t.Run("serviceAllocation and avoidBuggyIPs", func(t *testing.T) {
		l.Apply(t, object("IPAddressPool", "second", "addresses: [10.1.0.0/24], serviceAllocation: {priority: 9, namespaces: [shop]}")+
			object("IPAddressPool", "first", "addresses: [10.0.0.255-10.0.1.1], avoidBuggyIPs: true, serviceAllocation: {priority: 1, namespaceSelectors: [{matchLabels: {team: retail}}]}"))
		waitPool(t, l.Cluster, "first", "has one address", func(p *mlb.IPAddressPool) bool { return p.Status.AvailableIPv4 == 1 })
		l.CreateExpecting(t, lab.Service{Name: "shop/one"}, "10.0.1.1")
		l.CreateExpecting(t, lab.Service{Name: "shop/two"}, "10.1.0.0")
		l.CreateService(t, inPool("outsider", "second"))
		l.WaitEvent(t, "outsider", "AllocationFailed", `does not allow namespace "default"`)
	})

	t.Run("a pool is announced only as its advertisements say", func(t *testing.T) {
		vip := addrs("10.0.1.1")[0]
		l.WaitEvent(t, namespace+"/first", "NoEffect", "no advertisement covers")
		if who := l.LAN.WhoHas(t, vip); len(who) > 0 {
			t.Errorf("%v answer for an address that no advertisement covers", who)
		}
		l.Apply(t, object("L2Advertisement", "edge", "ipAddressPools: [first], nodeSelectors: [{matchLabels: {edge: 'yes'}}]"))
		l.WaitHolder(t, vip, a, b)
		l.Apply(t, object("L2Advertisement", "edge", "ipAddressPools: [first], interfaces: [eth1]"))
		lab.Eventually(t, "the one node with eth1 answers there", func() error {
			if who, on := vlan.WhoHas(t, vip), b.Addresses(t)[vip].Link; !slices.Equal(who, []string{b.Name}) || on != "eth1" || c.Has(t, vip) {
				return fmt.Errorf("%v answer, and %s has it on %q", who, b.Name, on)
			}
			return nil
		})
		l.Apply(t, object("L2Advertisement", "edge", "ipAddressPools: [second], preferredNodeSelectors: [{weight: 5, preference: {matchLabels: {edge: 'yes'}}}]"))
		vlan.WaitUnanswered(t, vip)
		l.WaitHolder(t, addrs("10.1.0.0")[0], a, b)
	})

	t.Run("a bad edit keeps the last good version, also across restarts", func(t *testing.T) {
		l.Apply(t, object("IPAddressPool", "lan", "addresses: [192.168.1-200-192.168.1.209]")+
			object("L2Advertisement", "lan", "nodeSelectors: [{matchExpressions: [{key: a, operator: Near}]}]"))
		l.WaitEvent(t, namespace+"/lan", "ParseFailed", "spec.addresses[0]", "last good version")
		l.WaitEvent(t, namespace+"/lan", "ParseFailed", "spec.nodeSelectors[0]")
		waitPool(t, l.Cluster, "lan", "has its last good spec", func(p *mlb.IPAddressPool) bool { return p.Annotations[marks.AnnotationLastGood] != "" })
		lab.Eventually(t, "the advertisement has its last good spec", func() error {
			ad, err := kinds.L2Advertisements.In(l.Kube, namespace).Get(t.Context(), "lan")
			if err == nil && ad.Annotations[marks.AnnotationLastGood] == "" {
				err = fmt.Errorf("it has %v", ad.Annotations)
			}
			return err
		})
		l.StopAll(t)
		l.StartAll(t, "all", "--metallb", "--metallb-class=metallb", "--metallb-config")
		l.Client.WaitFetch(t, l.CreateExpecting(t, lab.Service{Name: "late"}, "192.168.1.204")[0])
		l.Apply(t, object("IPAddressPool", "lan", "addresses: [192.168.1.200-192.168.1.201]")+object("L2Advertisement", "lan", ""))
		waitPool(t, l.Cluster, "lan", "is mended", func(p *mlb.IPAddressPool) bool {
			return p.Annotations[marks.AnnotationLastGood] == "" && p.Status.AssignedIPv4 == 2
		})
		unchanged(t) // Most are now outside the shrunken pool.
	})

	t.Run("the shipped roles suffice for a MetalLBConfig, here with IPv6 outside every subnet", func(t *testing.T) {
		f := fleet{l.Cluster, l.Cluster}
		f.Kubectl(t, "create", "namespace", project)
		f.secret(t, "self", "value", lab.ReadFile(t, l.Kubeconfig))
		f.configure(t, "self", "self", "ipAddressPools: [{name: far, spec: {addresses: ['2001:db8:77::10/127'], autoAssign: false}}]")
		f.wait(t, "self", updated, propagated)
		l.Client.Run(t, "ip", "route", "add", "2001:db8:77::/64", "dev", "eth0")
		far := inPool("far", "far")
		far.Families = lab.IPv6Only
		l.Client.WaitFetch(t, l.CreateExpecting(t, far, "2001:db8:77::10")[0])
	})

	t.Run("MetalLB's CRD, which drops our condition, causes no writes", func(t *testing.T) {
		lab.Eventually(t, "a quiet spell", func() error {
			writes := slices.DeleteFunc(l.Writes(t, time.Now().Add(-2500*time.Millisecond)), func(r lab.Request) bool { return r.Namespace != namespace })
			if len(writes) > 0 {
				return fmt.Errorf("%v", writes)
			}
			return nil
		})
	})
}
