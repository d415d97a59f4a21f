//go:build linux

// Package migrate tests `purelb migrate` and `purelb validate` against a real API server.
//
// PureLB itself does not run here. oldCluster simulates it: its objects, its pods, the addresses that its
// agents put on the nodes, and their removal when an agent stops.
package migrate

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

var routedSubnet = netip.MustParsePrefix("172.31.0.0/24")

type oldCluster struct {
	*lab.Lab

	namespace string
	v2        bool
	services  map[string][]netip.Addr
	// holders has the node of each local address.
	holders map[netip.Addr]*lab.Node
}

// newOldCluster builds the state of a v0.13 cluster, or of a v0.16 one, with count Services.
func newOldCluster(t *testing.T, options lab.Options, v2 bool, count int) *oldCluster {
	t.Helper()
	options.Bare, options.Nodes = true, 2
	c := &oldCluster{Lab: lab.New(t, options), namespace: "purelb", v2: v2, services: map[string][]netip.Addr{}, holders: map[netip.Addr]*lab.Node{}}
	if v2 {
		c.namespace = lab.Namespace
	}
	c.installPureLB(t)
	c.Router.Route(t, routedSubnet, c.Nodes[0].IPv4)
	for i := range count {
		c.addService(t, i)
	}
	c.startOldAgents(t)
	return c
}

// installPureLB applies PureLB's CRDs, workloads and objects.
func (c *oldCluster) installPureLB(t *testing.T) {
	t.Helper()
	crds, objects := lab.ReadFile(t, "testdata/crds-v1.yaml"), lab.ReadFile(t, "testdata/objects-v1.yaml")
	if c.v2 {
		crds = lab.ReadFile(t, "testdata/crds-v0.16.yaml")
		objects = c.convert(t, strings.ReplaceAll(objects, ", sendgarp: true", ""))
	}
	c.Apply(t, crds+"---\n"+strings.ReplaceAll(lab.ReadFile(t, "testdata/workloads.yaml"), "NAMESPACE", c.namespace))
	c.applyObjects(t, objects)
}

// convert does by hand what the manual procedure asks: it converts a file and moves it to the new namespace.
func (c *oldCluster) convert(t *testing.T, v1 string) string {
	t.Helper()
	v2 := c.Operator(t, lab.Command{Args: []string{"purelb", "migrate", "-f", "-"}, Stdin: v1}).OK(t)
	return strings.ReplaceAll(v2, "namespace: purelb\n", "namespace: "+lab.Namespace+"\n")
}

func (c *oldCluster) applyObjects(t *testing.T, objects string) {
	t.Helper()
	lab.Eventually(t, "the CRDs to be served", func() error {
		if result := c.TryApply(t, objects); result.Code != 0 {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
}

// addService makes, of every five Services, a local, a routed, a dual-stack and two that share an address.
// The addresses are not those that a fresh allocation would give.
func (c *oldCluster) addService(t *testing.T, i int) {
	t.Helper()
	s := lab.Service{Name: fmt.Sprintf("svc-%02d", i), Annotations: map[string]string{marks.AnnotationAllocatedBy: "PureLB", marks.AnnotationAllocatedFrom: "default"}}
	addrs := []netip.Addr{netip.AddrFrom4([4]byte{192, 168, 1, byte(240 - i)})}
	switch i % 5 {
	case 1:
		addrs[0] = netip.AddrFrom4([4]byte{172, 31, 0, byte(90 - i)})
		s.Annotations["purelb.io/service-group"], s.Annotations[marks.AnnotationAllocatedFrom] = "routed", "routed"
	case 2:
		s.Families, addrs = lab.DualStack, append(addrs, netip.MustParseAddr(fmt.Sprintf("2001:db8:1::1:%x", 900-i)))
	case 3:
		s.Annotations["purelb.io/allow-shared-ip"] = fmt.Sprint("pair-", i/5)
	case 4:
		s.Annotations["purelb.io/allow-shared-ip"], addrs[0] = fmt.Sprint("pair-", i/5), addrs[0].Next()
		s.Edit = func(svc *corev1.Service) { svc.Spec.Ports[0].Port, svc.Spec.Ports[1].Port = 8080, 8007 }
	default:
		s.Edit = func(svc *corev1.Service) { svc.Spec.LoadBalancerClass = new("purelb.io/purelb") }
	}
	var ingress []corev1.LoadBalancerIngress
	for _, addr := range addrs {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: addr.String()})
		if routedSubnet.Contains(addr) {
			continue
		}
		c.holders[addr] = c.winner(addr)
		entry := c.holders[addr].Name + ",eth0"
		if c.v2 {
			entry += "," + addr.String()
		}
		s.Annotations[marks.AnnotationAnnouncing+string(model.FamilyOf(addr))] = entry
	}
	svc := c.CreateService(t, s)
	svc.Status.LoadBalancer.Ingress = ingress
	_, err := kube.Services.In(c.Kube, svc.Namespace).UpdateStatus(t.Context(), svc)
	lab.Must(t, err)
	c.services[s.Name] = addrs
}

// winner is the node that PureLB elects: the one with the lowest hash.
func (c *oldCluster) winner(addr netip.Addr) *lab.Node {
	return slices.MinFunc(c.Nodes, func(a, b *lab.Node) int {
		x, y := sha256.Sum256([]byte(a.Name+"#"+addr.String())), sha256.Sum256([]byte(b.Name+"#"+addr.String()))
		return bytes.Compare(x[:], y[:])
	})
}

func (c *oldCluster) routed() []netip.Addr {
	var routed []netip.Addr
	for _, addrs := range c.services {
		if routedSubnet.Contains(addrs[0]) {
			routed = append(routed, addrs[0])
		}
	}
	return routed
}

// startOldAgents adds the addresses as PureLB does: with the subnet's mask, and in v0.13 for ever.
func (c *oldCluster) startOldAgents(t *testing.T) {
	t.Helper()
	for _, n := range c.Nodes {
		// A bridge without ports stands in for the dummy link, which not every kernel has.
		n.Exec(t, lab.Command{Args: strings.Fields("ip link add kube-lb0 up type bridge")}) // After a rollback it is there.
		var commands []string
		for _, addr := range c.routed() {
			commands = append(commands, fmt.Sprintf("addr replace %s/24 dev kube-lb0", addr))
		}
		for addr, holder := range c.holders {
			command := fmt.Sprintf("addr replace %s/24 dev eth0", addr)
			if addr.Is6() {
				command = fmt.Sprintf("addr replace %s/64 dev eth0 nodad", addr)
			}
			if c.v2 {
				command += " valid_lft 300 preferred_lft 300 noprefixroute"
			}
			if holder == n {
				commands = append(commands, command)
			}
		}
		n.IP(t, commands...)
	}
}

// stopOldAgents does what a stopping PureLB agent does: it removes its addresses, whatever their masks
// are by now, and deletes the dummy link.
func (c *oldCluster) stopOldAgents(t *testing.T) {
	t.Helper()
	for _, n := range c.Nodes {
		n.IP(t, "link del kube-lb0")
		removed := map[netip.Addr]bool{}
		// A new agent may change a mask between the list and the removal.
		lab.Eventually(t, "the old agent to remove its addresses", func() error {
			has := n.Addresses(t)
			return n.Do(func() error {
				link, err := netlink.LinkByName("eth0")
				if err != nil {
					return err
				}
				for addr, found := range has {
					if c.holders[addr] != n || removed[addr] {
						continue
					}
					prefix := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(found.Bits(), addr.BitLen())}
					if err := netlink.AddrDel(link, &netlink.Addr{IPNet: prefix}); err != nil {
						return fmt.Errorf("%s: %w", prefix, err)
					}
					removed[addr] = true
				}
				return nil
			})
		})
	}
}

// runOldPods gives the old DaemonSet a running pod on each node.
func (c *oldCluster) runOldPods(t *testing.T) {
	t.Helper()
	for _, n := range c.Nodes {
		var pod corev1.Pod
		lab.Must(t, yaml.Unmarshal([]byte("{metadata: {labels: {app: purelb, component: lbnodeagent}}, spec: {serviceAccountName: lbnodeagent, containers: [{name: agent, image: old}]}}"), &pod))
		pod.Name, pod.Spec.NodeName = "lbnodeagent-"+n.Name, n.Name
		api := kube.Custom[corev1.Pod]("", "v1", "pods", "Pod").In(c.Kube, c.namespace)
		created, err := api.Create(t.Context(), &pod)
		lab.Must(t, err)
		created.Status.Phase = corev1.PodRunning
		_, err = api.UpdateStatus(t.Context(), created)
		lab.Must(t, err)
	}
}

// endOldPods plays the garbage collector and the kubelets once the DaemonSet has gone.
func (c *oldCluster) endOldPods(t *testing.T) {
	t.Helper()
	lab.Eventually(t, "the old DaemonSet to go", func() error {
		if c.get(t, "apps/v1", "DaemonSet", c.namespace, "lbnodeagent") != nil {
			return fmt.Errorf("it is still there")
		}
		return nil
	})
	c.stopOldAgents(t)
	c.Kubectl(t, "delete", "pods", "--all", "-n", c.namespace, "--force")
}

func (c *oldCluster) api(apiVersion, kind, namespace string) kube.Resource[unstructured.Unstructured] {
	group, version, found := strings.Cut(apiVersion, "/")
	if !found {
		group, version = "", group
	}
	return kube.Custom[unstructured.Unstructured](group, version, strings.ToLower(kind)+"s", kind).In(c.Kube, namespace)
}

// get returns nil if there is no such object.
func (c *oldCluster) get(t *testing.T, apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	t.Helper()
	o, err := c.api(apiVersion, kind, namespace).Get(t.Context(), name)
	if !apierrors.IsNotFound(err) {
		lab.Must(t, err)
	}
	return o
}

// state renders all that a migration may touch, without what the server assigns.
func (c *oldCluster) state(t *testing.T) string {
	t.Helper()
	const rbac = "rbac.authorization.k8s.io/v1"
	objects := []*unstructured.Unstructured{
		c.get(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "servicegroups.purelb.io"),
		c.get(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "lbnodeagents.purelb.io"),
		c.get(t, "apps/v1", "Deployment", c.namespace, "allocator"), c.get(t, "apps/v1", "DaemonSet", c.namespace, "lbnodeagent"),
		c.get(t, "v1", "ServiceAccount", c.namespace, "lbnodeagent"),
		c.get(t, rbac, "ClusterRole", "", "purelb:lbnodeagent"), c.get(t, rbac, "ClusterRoleBinding", "", "purelb:lbnodeagent"),
		c.get(t, "apps/v1", "Deployment", "default", "allocator"), c.get(t, rbac, "Role", c.namespace, "pod-lister"),
		c.get(t, "apps/v1", "DaemonSet", lab.Namespace, "purelb"), c.get(t, "v1", "ConfigMap", "kube-system", "purelb-migration"),
	}
	for _, apiVersion := range []string{"purelb.io/v1", "purelb.io/v2"} {
		for _, kind := range []string{"ServiceGroup", "LBNodeAgent"} {
			found, err := c.api(apiVersion, kind, "").List(t.Context())
			objects = append(objects, found...)
			if !apierrors.IsNotFound(err) {
				lab.Must(t, err)
			}
		}
	}
	var b strings.Builder
	for _, o := range slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o == nil }) {
		stored, _, _ := unstructured.NestedStringSlice(o.Object, "status", "storedVersions")
		delete(o.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(o.Object, "metadata", field)
		}
		text, err := o.MarshalJSON()
		lab.Must(t, err)
		fmt.Fprintf(&b, "%s %s %s stored=%v %s", o.GetAPIVersion(), o.GetKind(), kube.Key(o), stored, text)
	}
	return b.String()
}

func (c *oldCluster) wantState(t *testing.T, want string) {
	t.Helper()
	got := c.state(t)
	if got == want {
		return
	}
	for line := range strings.Lines(got) {
		if !strings.Contains(want, line) {
			t.Errorf("unexpected: %.1500s", line)
		}
	}
	for line := range strings.Lines(want) {
		if !strings.Contains(got, line) {
			t.Errorf("missing: %.1500s", line)
		}
	}
	t.FailNow()
}

// wantAddresses requires each Service's status to be what it was at the start.
func (c *oldCluster) wantAddresses(t *testing.T) {
	t.Helper()
	services, err := kube.Services.In(c.Kube, "default").List(t.Context())
	lab.Must(t, err)
	now := map[string][]netip.Addr{}
	for _, svc := range services {
		now[svc.Name] = marks.StatusAddresses(svc)
	}
	for name, want := range c.services {
		if !slices.Equal(now[name], want) {
			t.Errorf("%s has %v, and had %v", name, now[name], want)
		}
	}
}

// waitAnswering waits until one node answers for each local address, and each routed one is on every node.
// With inPlace, that node must be the one that PureLB chose.
func (c *oldCluster) waitAnswering(t *testing.T, inPlace bool) {
	t.Helper()
	var local []netip.Addr
	for addr := range c.holders {
		local = append(local, addr)
	}
	lab.Eventually(t, "every address to answer", func() error {
		for _, n := range c.Nodes {
			has := n.Addresses(t)
			for _, addr := range c.routed() {
				if has[addr].Link != "kube-lb0" {
					return fmt.Errorf("%s is not on kube-lb0 of %s", addr, n.Name)
				}
			}
		}
		answers := c.LAN.WhoHasEach(t, local...)
		for addr, holder := range c.holders {
			if len(answers[addr]) != 1 || (inPlace && answers[addr][0] != holder.Name) {
				return fmt.Errorf("%v answer for %s, which was on %s", answers[addr], addr, holder.Name)
			}
		}
		return nil
	})
}

// waitServing fetches a page through every address. It needs kube-proxy.
func (c *oldCluster) waitServing(t *testing.T) {
	t.Helper()
	for _, addrs := range c.services {
		for _, addr := range addrs {
			c.Client.WaitFetch(t, addr)
		}
	}
}

func (c *oldCluster) spawn(t *testing.T, kubeconfig string, args ...string) *lab.Process {
	t.Helper()
	p := c.Control.Spawn(t, lab.Command{Args: append([]string{"purelb", "migrate"}, args...), Env: []string{"KUBECONFIG=" + kubeconfig}})
	t.Cleanup(func() { p.Kill(t) }) // After a failure it must not run on into the next subtest.
	return p
}

func (c *oldCluster) wantFailure(t *testing.T, args []string, parts ...string) {
	t.Helper()
	result := c.CLI(t, args...)
	if result.Code != 1 {
		t.Errorf("want status 1: %s", result)
	}
	lab.WantText(t, result.Stdout+result.Stderr, parts...)
}

// wantRefusal requires a daemon to name the migration and exit, having written nothing.
func (c *oldCluster) wantRefusal(t *testing.T, command string) {
	t.Helper()
	daemon := c.Nodes[0].Purelb
	daemon.Start(t, command)
	if code := daemon.Wait(t); code != 1 {
		t.Errorf("purelb %s ended with status %d", command, code)
	}
	lab.WantText(t, daemon.Log(), "purelb migrate --cluster")
}

// marksFollowRewrites reports whether the kernel is 6.4 or later, which drops our mark from an address that another program writes.
func marksFollowRewrites(t *testing.T) bool {
	t.Helper()
	var major, minor int
	_, err := fmt.Sscanf(lab.ReadFile(t, "/proc/sys/kernel/osrelease"), "%d.%d", &major, &minor)
	lab.Must(t, err)
	return major > 6 || major == 6 && minor >= 4
}
