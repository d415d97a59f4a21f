//go:build linux

package metallb

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/kaasv1alpha1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/test/lab"
)

const (
	project    = "managed-ns"
	updated    = "Objects were successfully read from MetalLB configuration specification"
	propagated = "Objects were successfully updated"
)

// fleet is a management cluster and its target.
type fleet struct {
	*lab.Cluster
	target *lab.Cluster
}

func (f fleet) secret(t *testing.T, cluster, key, kubeconfig string) {
	t.Helper()
	_, err := kube.Secrets.In(f.Kube, project).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: cluster + "-kubeconfig"}, StringData: map[string]string{key: kubeconfig},
	})
	lab.Must(t, err)
}

func (f fleet) configure(t *testing.T, name, cluster, spec string) {
	t.Helper()
	f.Apply(t, fmt.Sprintf(`
apiVersion: kaas.mirantis.com/v1alpha1
kind: MetalLBConfig
metadata: {name: %s, namespace: %s, labels: {kaas.mirantis.com/provider: vsphere, cluster.sigs.k8s.io/cluster-name: %q}}
spec: {%s}`, name, project, cluster, spec))
}

// wait waits for the two messages to contain these words, and for each verdict to fit its message.
func (f fleet) wait(t *testing.T, name, update, propagate string) (c *kaasv1alpha1.MetalLBConfig) {
	t.Helper()
	says := func(r *kaasv1alpha1.Result, words, success string) bool {
		return r != nil && !r.Time.IsZero() && strings.Contains(r.Message, words) && r.Success == (r.Message == success)
	}
	lab.Eventually(t, "the status of "+name, func() (err error) {
		c, err = kinds.MetalLBConfigs.In(f.Kube, project).Get(t.Context(), name)
		if err != nil {
			return err
		}
		s := c.Status
		if !says(s.UpdateResult, update, updated) || !says(s.PropagateResult, propagate, propagated) || (update == updated && !reflect.DeepEqual(s.Objects, c.Spec.Objects)) {
			return fmt.Errorf("it is %+v, %+v and %+v", s.UpdateResult, s.PropagateResult, s.Objects)
		}
		return nil
	})
	return c
}

// pools lists the target's pools as "name=first entry".
func (f fleet) pools(t *testing.T) string {
	t.Helper()
	all, err := kinds.IPAddressPools.In(f.target.Kube, namespace).List(t.Context())
	lab.Must(t, err)
	var names []string
	for _, p := range all {
		names = append(names, p.Name+"="+p.Spec.Addresses[0])
	}
	return strings.Join(names, " ")
}

func (f fleet) wantPools(t *testing.T, want string) {
	t.Helper()
	if got := f.pools(t); got != want {
		t.Errorf("the target has %q, want %q", got, want)
	}
}

func poolEntries(entries ...string) string {
	for i, entry := range entries {
		name, addresses, _ := strings.Cut(entry, "=")
		entries[i] = fmt.Sprintf("{name: %s, spec: {addresses: [%s]}}", name, addresses)
	}
	return "l2Advertisements: [{name: services}], ipAddressPools: [" + strings.Join(entries, ", ") + "]"
}

func TestPropagation(t *testing.T) {
	const services = "services=10.100.91.151-10.100.91.170"
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, Bare: true})
	f := fleet{l.AddCluster(t, "management", 50), l.Cluster}
	controller := f.APIHost.Purelb
	controller.Env = []string{"KUBECONFIG=" + f.Kubeconfig}
	controller.Start(t, "controller", "--metallb-config", "--metallb-config-local-cluster="+project+"/mgmt")
	controller.WaitReady(t)
	kubeconfig := lab.ReadFile(t, l.Kubeconfig)

	t.Run("each flag installs only its own CRDs", func(t *testing.T) {
		lab.Eventually(t, "the CRD of MetalLBConfig", func() error {
			_, err := kinds.MetalLBConfigs.In(f.Kube, "").List(t.Context())
			return err
		})
		if _, err := kinds.IPAddressPools.In(f.Kube, "").List(t.Context()); !apierrors.IsNotFound(err) {
			t.Errorf("without --metallb, listing pools gives %v", err)
		}
	})

	lab.Step(t, "the example reaches the target", func(t *testing.T) {
		f.Kubectl(t, "create", "namespace", project)
		f.Apply(t, lab.ReadFile(t, "testdata/metallbconfig.yaml"))
		f.wait(t, "managed-l2", updated, "there is no Secret managed-ns/managed-cluster-kubeconfig")
		f.secret(t, "managed-cluster", "admin.conf", kubeconfig)
		f.wait(t, "managed-l2", updated, "has no CRD ipaddresspools.metallb.io")
		l.StartAll(t, "all", "--metallb")
		f.wait(t, "managed-l2", updated, propagated)
		f.wantPools(t, services)

	})

	t.Run("the target's Service reaches the client", func(t *testing.T) {
		// The pool is in no node's subnet, but the client takes it for a part of its LAN.
		l.Client.Run(t, "ip", "route", "add", "10.100.91.0/24", "dev", "eth0")
		vip := l.CreateExpecting(t, lab.Service{Name: "web"}, "10.100.91.151")[0]
		l.Client.WaitFetch(t, vip)
		holder := l.WaitHolder(t, vip)
		l.WaitStandbys(t, holder, vip)
		holder.CableOut(t)
		defer holder.CableIn(t)
		l.WaitHolder(t, vip, holder)
		l.Client.WaitFetch(t, vip)
	})

	t.Run("an unknown annotation is reported, and stops nothing", func(t *testing.T) {
		f.Kubectl(t, "-n", project, "annotate", "metallbconfig", "managed-l2", "purelb.io/cluster=shop")
		lab.Eventually(t, "an Event", func() error {
			if events := f.Kubectl(t, "-n", project, "get", "events", "--field-selector=reason=UnknownAnnotation"); !strings.Contains(events, "purelb.io/cluster") {
				return fmt.Errorf("the Events are %s", events)
			}
			return nil
		})
		f.wait(t, "managed-l2", updated, propagated)
	})

	t.Run("drift is repaired", func(t *testing.T) {
		l.Kubectl(t, "-n", namespace, "patch", "ipaddresspool", "services", "--type=merge", "-p", `{"metadata":{"labels":{"a":"b"}},"spec":{"autoAssign":false}}`)
		l.Kubectl(t, "-n", namespace, "delete", "l2advertisement", "services", "--wait=false")
		waitPool(t, l.Cluster, "services", "is as it was", func(p *mlb.IPAddressPool) bool { return *p.Spec.AutoAssign && len(p.Labels) == 0 })
		// Well before the periodic pass.
		lab.Within(t, 30*time.Second, "the advertisement is back", func() error {
			_, err := kinds.L2Advertisements.In(l.Kube, namespace).Get(t.Context(), "services")
			return err
		})
	})

	t.Run("entries are pruned, and other people's objects are not touched", func(t *testing.T) {
		l.Apply(t, object("IPAddressPool", "theirs", "addresses: [10.9.0.0/24]"))
		f.configure(t, "managed-l2", "managed-cluster", poolEntries(services, "extra=10.1.0.0/24", "theirs=10.2.0.0/24"))
		f.wait(t, "managed-l2", updated, "IPAddressPool metallb-system/theirs exists and was not created for this MetalLBConfig")
		f.wantPools(t, "extra=10.1.0.0/24 "+services+" theirs=10.9.0.0/24")
		f.configure(t, "managed-l2", "managed-cluster", poolEntries(services))
		f.wait(t, "managed-l2", updated, propagated)
		f.wantPools(t, services+" theirs=10.9.0.0/24")
	})

	t.Run("an invalid spec changes nothing", func(t *testing.T) {
		f.configure(t, "managed-l2", "managed-cluster", poolEntries("good=10.3.0.0/24", "bad=10.4.0.9-10.4.0.1"))
		c := f.wait(t, "managed-l2", `spec.ipAddressPools[1].spec.addresses[0]: "10.4.0.9-10.4.0.1" runs backwards`, "nothing is propagated")
		if got := c.Status.Objects.IPAddressPools; len(got) != 1 || got[0].Name != "services" {
			t.Errorf("status.objects has %+v, want the last good spec", got)
		}
		f.wantPools(t, services+" theirs=10.9.0.0/24")
		f.configure(t, "unlabelled", "", "")
		f.wait(t, "unlabelled", "cluster.sigs.k8s.io/cluster-name is missing", "nothing is propagated")
	})

	t.Run("a hung cluster delays no other", func(t *testing.T) {
		hung := l.Control.Listen(t, 7443)
		defer hung.Close()
		f.secret(t, "hung", "value", strings.Replace(kubeconfig, l.Server(), fmt.Sprintf("https://%s:7443", l.Control.IPv4), 1))
		f.configure(t, "hung", "hung", poolEntries("a=10.5.0.0/24"))
		waiting, err := hung.Accept()
		lab.Must(t, err)
		defer waiting.Close()
		f.configure(t, "managed-l2", "managed-cluster", poolEntries(services))
		f.wait(t, "managed-l2", updated, propagated)
		if c, err := kinds.MetalLBConfigs.In(f.Kube, project).Get(t.Context(), "hung"); err != nil || c.Status.PropagateResult != nil {
			t.Errorf("the other cluster was served only after the hung one gave up: %+v, %v", c, err)
		}
		lab.Must(t, hung.Close())
		lab.Must(t, waiting.Close())
		// The first such message also tells of the reset, and a later step needs the one that lasts.
		lab.Eventually(t, "a refusal alone", func() error {
			if message := f.wait(t, "hung", updated, "connection refused").Status.PropagateResult.Message; !strings.HasSuffix(message, "connection refused") {
				return errors.New(message)
			}
			return nil
		})
	})

	t.Run("a kubeconfig may not run a program", func(t *testing.T) {
		trace := filepath.Join(t.TempDir(), "ran")
		f.secret(t, "sly", "value", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
  users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: touch, args: [%q]}}}]}`, l.Server(), trace))
		f.configure(t, "sly", "sly", poolEntries("a=10.6.0.0/24"))
		f.wait(t, "sly", updated, `user "u" has exec`)
		if _, err := os.Stat(trace); err == nil {
			t.Error("the program ran")
		}
	})

	t.Run("the older config wins, and nothing is written without news", func(t *testing.T) {
		f.configure(t, "a-rival", "managed-cluster", poolEntries("rival=10.7.0.0/24"))
		f.wait(t, "a-rival", `the older MetalLBConfig "managed-l2"`, "nothing is propagated")
		versions := func() (all []string) {
			configs, err := kinds.MetalLBConfigs.In(f.Kube, project).List(t.Context())
			lab.Must(t, err)
			for _, c := range configs {
				all = append(all, c.Name+"@"+c.ResourceVersion)
			}
			return all
		}
		before := versions()
		// A new leader makes a pass over every config, and retries the failing ones.
		controller.Restart(t)
		lab.Consistently(t, 3*time.Second, "no status is rewritten", func() error {
			if after := versions(); !slices.Equal(after, before) {
				return fmt.Errorf("%v became %v", before, after)
			}
			return nil
		})
		f.wantPools(t, services+" theirs=10.9.0.0/24")
	})

	t.Run("deleting a config leaves its objects", func(t *testing.T) {
		lab.Must(t, kinds.MetalLBConfigs.In(f.Kube, project).Delete(t.Context(), "managed-l2", ""))
		f.wait(t, "a-rival", updated, propagated)
		f.wantPools(t, "rival=10.7.0.0/24 "+services+" theirs=10.9.0.0/24")
		l.Client.WaitFetch(t, l.WaitAddresses(t, "web", 1)[0])
	})

	t.Run("migrate converts the ConfigMap of an old MetalLB", func(t *testing.T) {
		f.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: config, namespace: default},
  data: {config: "address-pools: [{name: default, protocol: layer2, addresses: [192.168.1.240/28]}]"}}`)
		lab.WantText(t, f.CLI(t, "migrate", "--cluster", "--yes", "--node-subnet=192.168.0.0/22", "--backup", l.WriteFile(t, "backup.yaml", "")).OK(t), "ServiceGroup purelb-system/default")
		lab.WantText(t, f.Kubectl(t, "-n", lab.Namespace, "get", "servicegroup", "default", "-o", "jsonpath={.spec.local.v4pools}"), "192.168.1.240-192.168.1.255", "192.168.0.0/22")
	})

	t.Run("the target may be this cluster", func(t *testing.T) {
		f.Install(t, "metallb")
		f.configure(t, "own", "mgmt", "addressPools: [{name: old, labels: {tier: a}, spec: {protocol: layer2, addresses: [10.8.0.0/24]}}]")
		f.wait(t, "own", updated, propagated)
		pool, err := kinds.AddressPools.In(f.Kube, namespace).Get(t.Context(), "old")
		if err != nil || pool.Labels["tier"] != "a" || pool.Spec.Protocol != mlb.ProtocolLayer2 {
			t.Errorf("got %+v, %v", pool, err)
		}
	})
}
