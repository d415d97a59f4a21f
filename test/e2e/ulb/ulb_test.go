//go:build linux

// Package ulb tests the cloud back end through the real binary, API server and
// kube-proxy. Only the cloud is simulated.
package ulb

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
	"purelb/test/lab"
	"purelb/test/ulbsim"
)

func TestMain(m *testing.M) { lab.Main(m) }

const prefix = "service.beta.kubernetes.io/ucloud-load-balancer-"

// cloudLab is a lab whose control host serves the simulated cloud.
type cloudLab struct {
	*lab.Lab
	sim *ulbsim.Server
}

func newCloudLab(t *testing.T) *cloudLab {
	l := &cloudLab{lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, Enable: []string{"ucloud"}}), ulbsim.New(time.Now)}
	server := &http.Server{Handler: l.sim}
	listener := l.Control.Listen(t, 8443)
	go func() { _ = server.Serve(listener) }() // It ends with an error when it is closed.
	t.Cleanup(func() { _ = server.Close() })
	l.sim.Console(func(c *ulbsim.Cloud) {
		for _, n := range l.Nodes {
			c.Hosts = append(c.Hosts, ulbsim.Host{ID: "uhost-" + n.Name, IP: n.IPv4.String()})
		}
	})
	return l
}

// configure puts the private key in a Secret, and the rest in the ConfigMap.
func (l *cloudLab) configure(t *testing.T) {
	const key = "UCLOUD_ACCESS_PRIKEY"
	data := ulbsim.Settings("http://" + netip.AddrPortFrom(l.Control.IPv4, 8443).String())
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ucloud"}, StringData: map[string]string{key: data[key]}}
	delete(data, key)
	if _, err := kube.ConfigMaps.In(l.Kube, "kube-system").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "uk8sconfig"}, Data: data}); err != nil {
		t.Fatal(err)
	}
	if _, err := kube.Secrets.In(l.Kube, lab.Namespace).Update(t.Context(), secret); err != nil {
		t.Fatal(err)
	}
}

// waitBackends waits until port 80 of a Service's load balancer has exactly these backends.
func (l *cloudLab) waitBackends(t *testing.T, name string, want ...string) {
	t.Helper()
	lab.Eventually(t, "the backends of "+name, func() error {
		uid := string(l.Service(t, name).UID)
		var got []string
		l.sim.Console(func(c *ulbsim.Cloud) {
			for _, b := range c.Balancers {
				for _, listener := range b.Listeners {
					for _, be := range listener.Backends {
						if strings.HasSuffix(listener.Name, "_80_"+uid) {
							got = append(got, fmt.Sprintf("%s:%d", be.IP, be.Port))
						}
					}
				}
			}
		})
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

func (l *cloudLab) wantCounts(t *testing.T, balancers, eips int) {
	t.Helper()
	l.sim.Console(func(c *ulbsim.Cloud) {
		if len(c.Balancers) != balancers || len(c.EIPs) != eips {
			t.Errorf("got %d load balancers and %d EIPs, want %d and %d", len(c.Balancers), len(c.EIPs), balancers, eips)
		}
	})
}

// onlyPort80 makes the backends of that port the last thing that a pass writes.
func onlyPort80(svc *corev1.Service) { svc.Spec.Ports = svc.Spec.Ports[:1] }

func at(n *lab.Node, port int32) string { return fmt.Sprintf("%s:%d", n.IPv4, port) }

func TestCloudServices(t *testing.T) {
	l := newCloudLab(t)
	a, b := l.Nodes[0], l.Nodes[1]
	args := []string{"all", "--cloud-provider", "ucloud", "--ucloud-secret", lab.Namespace + "/ucloud", "--endpoint-updates-batch-period=1", "--log-level=debug"}

	t.Run("bad flags are refused", func(t *testing.T) {
		for words, flags := range map[string][]string{
			"use ucloud":     {"--cloud-provider=other"},
			"0 to 3600":      {"--cloud-provider=ucloud", "--endpoint-updates-batch-period=-1"},
			"NAMESPACE/NAME": {"--cloud-provider=ucloud", "--ucloud-secret=keys"},
			"no value for":   {"--cloud-provider=ucloud", "--ucloud-config-map="},
		} {
			if r := l.CLI(t, append([]string{"controller"}, flags...)...); r.Code == 0 || !strings.Contains(r.Stderr, words) {
				t.Errorf("got %s, want a failure with %q", r, words)
			}
		}
	})

	lab.Step(t, "without an endpoint only pools serve", func(t *testing.T) {
		l.Kubectl(t, "-n", lab.Namespace, "create", "secret", "generic", "ucloud")
		l.Kubectl(t, "-n", lab.Namespace, "create", "role", "keys", "--verb=get", "--resource=secrets", "--resource-name=ucloud")
		l.Kubectl(t, "-n", lab.Namespace, "create", "rolebinding", "keys", "--role=keys", "--serviceaccount="+lab.Namespace+":purelb")
		lab.Eventually(t, "the API server to grant the role", func() error {
			can := l.Operator(t, lab.Command{Args: []string{
				"kubectl", "-n", lab.Namespace, "auth", "can-i", "get", "secrets/ucloud", "--as=system:serviceaccount:" + lab.Namespace + ":purelb",
			}})
			if can.Code != 0 {
				return fmt.Errorf("got %s", can)
			}
			return nil
		})
		l.Apply(t, lab.DefaultGroup)
		a.Purelb.Start(t, args...)
		l.CreateService(t, lab.Service{Name: "web", Edit: onlyPort80})
		l.CreateService(t, lab.Service{Name: "edge", Annotations: map[string]string{"purelb.io/service-group": "default"}})
		l.WaitEvent(t, "web", "CloudSyncFailed", "no value for", "UCLOUD_API_ENDPOINT")
		l.Client.WaitFetch(t, l.WaitAddresses(t, "edge", 1)[0])
		b.Purelb.Start(t, args...)
		b.Purelb.WaitReady(t)
	})

	lab.Step(t, "a leader killed in mid-create leaves one load balancer", func(t *testing.T) {
		gate := make(chan struct{})
		defer close(gate) // The create lands only after the new leader has searched in vain.
		var held atomic.Bool
		l.sim.Inject(func(c ulbsim.Call) (f ulbsim.Fault) {
			if c.Action == "CreateULB" && !held.Swap(true) {
				f.Hold = gate
			}
			return f
		})
		l.configure(t)
		lab.Eventually(t, "the create", func() error {
			if !held.Load() {
				return fmt.Errorf("calls so far: %v", l.sim.TakeCalls())
			}
			return nil
		})
		a.Purelb.Kill(t)
		l.WaitEvent(t, "web", "CloudWaiting", "no clear answer")
		l.wantCounts(t, 0, 0)
	})

	address := l.WaitAddresses(t, "web", 1)[0]
	t.Run("a ULB4's packets reach the Service", func(t *testing.T) {
		l.waitBackends(t, "web", at(a, 80), at(b, 80))
		l.wantCounts(t, 1, 1)
		// A route does what a ULB4 does: it changes only the MAC address.
		l.Client.Route(t, netip.PrefixFrom(address, 32), b.IPv4)
		l.Client.WaitFetch(t, address)
		if svc := l.Service(t, "web"); svc.Annotations[prefix+"id-provision"] == "" || svc.Annotations["purelb.io/allocated-by"] != "" {
			t.Errorf("got the annotations %v, want the cloud's ID and no mark of a pool", svc.Annotations)
		}
	})

	t.Run("a pool that covers the address does not take it", func(t *testing.T) {
		a.Purelb.Start(t)
		a.Purelb.WaitReady(t)
		b.Run(t, "ip", "address", "add", "198.18.0.254/24", "dev", "eth0")
		l.Apply(t, lab.Group(lab.Namespace, "wide", fmt.Sprintf("{local: {v4pools: [{subnet: 198.18.0.0/24, pool: %s-198.18.0.250}]}}", address)))
		l.CreateService(t, lab.Service{Name: "neighbour", Annotations: map[string]string{"purelb.io/service-group": "wide"}})
		l.WaitHolder(t, l.WaitAddresses(t, "neighbour", 1)[0])
		if holders := l.LAN.WhoHas(t, address); len(holders) > 0 {
			t.Errorf("%v announce the cloud's %s", holders, address)
		}
		l.DeleteService(t, "neighbour")
		l.Kubectl(t, "-n", lab.Namespace, "delete", "servicegroup", "wide")
	})

	t.Run("backends follow nodes and endpoints", func(t *testing.T) {
		a.SetReady(t, corev1.ConditionFalse)
		l.waitBackends(t, "web", at(b, 80))
		a.SetReady(t, corev1.ConditionTrue)
		l.SetEndpoints(t, "web", a)
		l.EditService(t, "web", func(svc *corev1.Service) { svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal })
		l.waitBackends(t, "web", at(a, 80))
		l.SetEndpoints(t, "web", b)
		l.waitBackends(t, "web", at(b, 80))
	})

	t.Run("a fault shows in status until it is mended", func(t *testing.T) {
		waitStatus := func(red bool) {
			lab.Eventually(t, "status", func() error {
				if r := l.CLI(t, "status"); strings.Contains(r.Stdout, "default/web (CLOUD FAULT)") != red {
					return fmt.Errorf("got %s", r)
				}
				return nil
			})
		}
		l.Kubectl(t, "annotate", "service", "web", prefix+"vserver-method=fastest")
		waitStatus(true)
		lab.WantText(t, l.CLI(t, "inspect", "web").Stdout, "CLOUD FAULT", "fastest")
		l.Kubectl(t, "annotate", "service", "web", prefix+"vserver-method-")
		waitStatus(false)
	})

	t.Run("an ALB sends to node ports", func(t *testing.T) {
		svc := l.CreateService(t, lab.Service{Name: "app", Annotations: map[string]string{prefix + "listentype": "application", prefix + "typo": "x"}})
		port := svc.Spec.Ports[0].NodePort
		l.waitBackends(t, "app", at(a, port), at(b, port))
		if mode := l.Service(t, "app").Status.LoadBalancer.Ingress[0].IPMode; *mode != corev1.LoadBalancerIPModeProxy {
			t.Errorf("got ipMode %s, want Proxy", *mode)
		}
		lab.Eventually(t, "a page from the backend", func() error { _, err := l.Client.Get("http://" + at(a, port)); return err })
		l.WaitEvent(t, "app", "CloudSettingIgnored", prefix+"typo")
		l.DeleteService(t, "app")
		l.WaitDeleted(t, "app")
		l.wantCounts(t, 1, 1)
	})

	t.Run("a change of type keeps the address", func(t *testing.T) {
		l.EditService(t, "web", func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeNodePort })
		l.WaitEvent(t, "web", "CloudResourceKept")
		l.waitBackends(t, "web")
		l.EditService(t, "web", func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeLoadBalancer })
		l.waitBackends(t, "web", at(b, 80))
		if got := l.WaitAddresses(t, "web", 1)[0]; got != address {
			t.Errorf("got %s, want %s again", got, address)
		}
	})

	t.Run("a new leader writes nothing", func(t *testing.T) {
		l.sim.TakeCalls()
		since := time.Now()
		b.Purelb.Stop(t)
		lab.Eventually(t, "a pass", func() error {
			if a.Purelb.Metric(t, "purelb_ucloud_calls_total", `action="DescribeVServer"`) == 0 {
				return fmt.Errorf("%s has read no listeners", a.Name)
			}
			return nil
		})
		lab.Consistently(t, time.Second, "no writes", func() error {
			if calls := l.sim.TakeCalls(); slices.ContainsFunc(calls, ulbsim.Call.Writes) {
				return fmt.Errorf("got the calls %v", calls)
			}
			return nil
		})
		for _, w := range l.Writes(t, since) {
			if w.Name == "web" {
				t.Errorf("got %s", w)
			}
		}
	})

	t.Run("deletion leaves nothing, and the key was never shown", func(t *testing.T) {
		l.DeleteService(t, "web")
		l.WaitDeleted(t, "web")
		l.wantCounts(t, 0, 0)
		if strings.Contains(a.Purelb.Log()+b.Purelb.Log()+l.Kubectl(t, "get", "events", "-A", "-o", "yaml"), ulbsim.PrivateKey) {
			t.Error("the private key is in a log or an Event")
		}
	})

	t.Run("without the flag the cloud is never called", func(t *testing.T) {
		a.Purelb.Restart(t, "all")
		l.sim.TakeCalls()
		l.CreateService(t, lab.Service{Name: "plain", Annotations: map[string]string{prefix + "type": "inner"}})
		l.Client.WaitFetch(t, l.WaitAddresses(t, "plain", 1)[0])
		if calls := l.sim.TakeCalls(); len(calls) > 0 {
			t.Errorf("got the calls %v", calls)
		}
	})
}
