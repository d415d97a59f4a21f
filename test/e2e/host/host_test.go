//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"purelb/test/lab"
)

func TestBesideOtherPrograms(t *testing.T) {
	t.Parallel()
	s := start(t)
	vip := s.serveOn(t, "web", s.a)
	t.Run("an IPv4 address is deprecated", func(t *testing.T) {
		if a := s.a.Addresses(t)[vip]; a.Flags&unix.IFA_F_DEPRECATED == 0 {
			t.Errorf("the address is %+v", a)
		}
	})
	t.Run("kubelet has taken a service address", func(t *testing.T) {
		setInternalIP := func(addr netip.Addr) {
			s.Kubectl(t, "patch", "node", s.a.Name, "--subresource=status", "--type=json", "-p", `[{"op":"replace","path":"/status/addresses/0/address","value":"`+addr.String()+`"}]`)
		}
		setInternalIP(vip)
		s.waitStatus(t, "InternalIP is "+vip.String(), "--node-ip")
		s.WaitEvent(t, s.a.Name, "HostSetting", "InternalIP")
		setInternalIP(s.a.IPv4)
		s.waitNoProblem(t)
	})
	t.Run("a misspelt interface", func(t *testing.T) {
		s.Apply(t, `{apiVersion: purelb.io/v2, kind: LBNodeAgent, metadata: {name: default, namespace: purelb-system}, spec: {local: {interfaces: [eht0, eth0]}}}`)
		s.waitStatus(t, `LBNodeAgent default names the interface "eht0"`, `did you mean "eth0"?`)
		s.WaitEvent(t, lab.Namespace+"/default", "UnknownInterface", "eht0")
		s.Kubectl(t, "delete", "lbnodeagent", "default", "-n", lab.Namespace)
		s.waitNoProblem(t)
	})
	t.Run("a misspelt annotation on a Node", func(t *testing.T) {
		s.Kubectl(t, "annotate", "node", s.b.Name, "purelb.io/drain=true")
		s.waitStatus(t, s.b.Name+": metadata.annotations.purelb.io/drain", "use purelb.io/drained")
		s.Kubectl(t, "annotate", "node", s.b.Name, "purelb.io/drain-")
		s.waitNoProblem(t)
	})
	t.Run("another node's name", s.testWrongName)
	t.Run("a second agent with another state directory", s.testSecondAgent)
	t.Run("another program's address on the dummy interface", s.testForeignOnDummy)
	t.Run("Calico", s.testCalico)
	t.Run("the printed fix for host settings is enough", func(t *testing.T) { s.testSettings(t, vip) })
}

func (s site) testWrongName(t *testing.T) {
	doctor := func(name string) string {
		return s.b.Exec(t, lab.Command{Args: []string{"purelb", "doctor", "--kubeconfig", s.Kubeconfig, "--node-name", name}}).Stdout
	}
	lab.WantText(t, doctor(s.a.Name), "Node node-a is another machine", "to node-b")
	lab.WantText(t, doctor(s.b.Name), "this machine is Node node-b")

	s.b.Purelb.Stop(t)
	s.b.Purelb.Start(t, "agent", "--node-name", s.a.Name)
	s.b.Purelb.WaitLog(t, "Node node-a is another machine")
	lab.Consistently(t, 2*time.Second, "the agent to stay out", func() error {
		if _, err := s.b.Purelb.Get("/readyz"); err == nil || s.b.Purelb.Metric(t, "purelb_election_lease_renewals_total") > 0 {
			return fmt.Errorf("it writes node-a's Lease, or is ready: %w", err)
		}
		return nil
	})
	s.b.Purelb.Restart(t, "all")
}

// The DaemonSet's agent may not enter the systemd unit's state directory, so the two share no lock file.
func (s site) testSecondAgent(t *testing.T) {
	const started = "no state file from this boot"
	second := s.b.Start(t, "purelb", "agent", "--kubeconfig", s.Kubeconfig, "--state-dir", "/run/second", "--metrics-address", "off")
	second.WaitLog(t, "another agent is running on this node")
	lab.Consistently(t, time.Second, "the second agent to wait", func() error {
		if strings.Contains(second.Log(), started) {
			return errors.New("it has started")
		}
		return nil
	})
	s.b.Purelb.Stop(t)
	second.WaitLog(t, started)
	s.b.Purelb.Start(t)
	s.b.Purelb.WaitLog(t, "another agent is running on this node")
	second.Stop(t)
	s.b.Purelb.WaitReady(t)
}

func (s site) testForeignOnDummy(t *testing.T) {
	s.a.IP(t, "address add 203.0.113.11/32 dev kube-lb0")
	vip := s.serveRouted(t, "taken", "203.0.113.11")
	s.WaitEvent(t, "taken", "AddressConflict", "node-a", "another program")
	s.a.Purelb.Restart(t)
	s.a.Purelb.WaitMetric(t, "purelb_election_lease_healthy", 1)
	s.DeleteService(t, "taken")
	s.waitOnly(t, s.a, vip)
	lab.Consistently(t, time.Second, "the other program's address to stay", s.on(t, vip, s.a))
	if a := s.a.Addresses(t)[vip]; a.Flags&unix.IFA_F_PERMANENT == 0 {
		t.Errorf("the other program's address became %+v", a)
	}
	s.a.IP(t, "address del 203.0.113.11/32 dev kube-lb0")
}

// firstFound simulates Calico's default detection: the first global IPv4 address of the newest link that it does not skip.
func firstFound(n *lab.Node) (found string, err error) {
	err = n.Do(func() error {
		links, err := net.Interfaces()
		for _, link := range slices.Backward(links) {
			addrs, _ := link.Addrs()
			for _, addr := range addrs {
				ip := addr.(*net.IPNet).IP
				if found == "" && ip.To4() != nil && ip.IsGlobalUnicast() && !strings.HasPrefix(link.Name, "dummy") && !strings.HasPrefix(link.Name, "cni") {
					found = ip.String()
				}
			}
		}
		return err
	})
	return found, err
}

func (s site) testCalico(t *testing.T) {
	vip := s.serveRouted(t, "routed", "203.0.113.12")
	lab.Eventually(t, "both nodes to route", s.on(t, vip, s.a, s.b))
	// While a daemon of the site's may import kube-lb0, the name stays, and the harm is reported.
	s.Kubectl(t, "annotate", "node", s.a.Name, "projectcalico.org/IPv4Address=203.0.113.12/32")
	s.waitStatus(t, "Calico has taken 203.0.113.12", "kubernetes-internal-ip")

	s.Apply(t, `{apiVersion: bgp.purelb.io/v1, kind: BGPConfiguration, metadata: {name: default, namespace: purelb-system}, spec: {
  global: {asn: 64600}, netlinkImport: {enabled: true, interfaceList: [kube-lb0]}, neighbors: [{config: {neighborAddress: `+s.Router.IPv4.String()+`, peerAsn: 64700}}]}}`)
	lab.Eventually(t, "Calico's rule to find the node's own address, and the speaker to import ours", func() error {
		found, err := firstFound(s.a)
		imported := s.Kubectl(t, "get", "bgpnodestatuses", "--ignore-not-found", s.a.Name, "-o", "jsonpath={.status.netlinkImport}")
		if err != nil || found != s.a.IPv4.String() || !s.a.Has(t, vip) || !strings.Contains(imported, vip.String()) {
			return fmt.Errorf("it finds %s (%w), and the speaker imports %s", found, err, imported)
		}
		return nil
	})
	s.Kubectl(t, "annotate", "node", s.a.Name, "projectcalico.org/IPv4Address-")
	s.Kubectl(t, "delete", "configs.bgp.purelb.io", "default", "-n", lab.Namespace)
	s.waitNoProblem(t)
}

// The node gets a second link on the LAN, which has the better route to it.
func (s site) testSettings(t *testing.T, vip netip.Addr) {
	second := s.LAN.Attach(t, s.a.Host, 31)
	s.a.IP(t, "route add 192.168.1.0/25 dev "+second.Interface)
	for _, setting := range []string{"eth0/rp_filter=1", "all/arp_filter=1", "all/arp_ignore=2"} {
		name, value, _ := strings.Cut(setting, "=")
		s.a.Sysctl(t, "net/ipv4/conf/"+name, value)
	}
	// This stands in for kube-proxy and a pod.
	s.a.Listen(t, 80)
	s.a.Nft(t, fmt.Sprintf("table ip lab_proxy { chain in { type nat hook prerouting priority dstnat; ip daddr %s tcp dport 80 dnat to %s; }; }", vip, s.a.IPv4))
	connect := func() error {
		s.Client.IP(t, "neighbour flush all")
		conn, err := s.Client.Dial(withTimeout(t), "tcp", netip.AddrPortFrom(vip, 80).String())
		if err == nil {
			err = conn.Close()
		}
		return err
	}
	if connect() == nil {
		t.Fatal("these settings do no harm")
	}
	status := s.waitStatus(t, "arp_ignore is 2 on eth0", "arp_filter is on", "rp_filter is 1 on eth0")
	lab.WantText(t, s.CLI(t, "inspect", "web").Stdout, "a setting of eth0 on node-a")
	for setting := range strings.FieldsSeq(regexp.MustCompile("`sysctl -w ([^`]*)`").FindStringSubmatch(status)[1]) {
		name, value, _ := strings.Cut(setting, "=")
		s.a.Sysctl(t, name, value)
	}
	lab.Eventually(t, "the address to answer", connect)
	s.waitNoProblem(t)
}

func withTimeout(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestAStateDirectoryThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("/tmp", "state") // A host sees no mount under the lab's own temporary directory.
	lab.Must(t, err)
	lab.Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { lab.Must(t, errors.Join(unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir))) })
	l := lab.New(t, lab.Options{Nodes: 1})
	s := site{l, l.Nodes[0], l.Nodes[0]}
	l.StartAll(t, "all", "--state-dir", dir)
	l.Apply(t, lab.DefaultGroup)
	kept := s.serveOn(t, "kept", s.a)

	filler := filepath.Join(dir, "filler")
	remount := func(flags uintptr) func() error {
		return func() error { return unix.Mount("", dir, "", unix.MS_REMOUNT|flags, "") }
	}
	for cause, steps := range map[string]struct{ harm, mend func() error }{
		"no space left": {func() error { _ = os.WriteFile(filler, make([]byte, 1<<20), 0o600); return nil }, func() error { return os.Remove(filler) }},
		"read-only":     {remount(unix.MS_RDONLY), remount(0)},
	} {
		t.Run(cause, func(t *testing.T) {
			deleted := s.serveOn(t, "deleted", s.a)
			lab.Eventually(t, "the state file to have the address", func() error {
				saved, err := os.ReadFile(filepath.Join(dir, s.a.Name+".json"))
				if !strings.Contains(string(saved), `"`+deleted.String()+`":"node-a"`) {
					return fmt.Errorf("it has %s: %w", saved, err)
				}
				return nil
			})
			lab.Eventually(t, "the harm", steps.harm)
			l.DeleteService(t, "deleted")
			s.waitStatus(t, cause, "--state-dir")

			l.CutAPI(t, s.a.Host)
			s.a.Purelb.Stop(t)
			s.a.Purelb.Start(t)
			s.a.Purelb.WaitLog(t, "the state file may be out of date")
			lab.Consistently(t, 3*time.Second, "only the living Service's address", func() error {
				return errors.Join(s.on(t, kept, s.a)(), s.on(t, deleted)())
			})
			l.HealAPI(t)
			s.a.Purelb.WaitMetric(t, "purelb_lbnodeagent_node_problems", 1)
			lab.Must(t, steps.mend())
			s.waitNoProblem(t)
		})
	}
}
