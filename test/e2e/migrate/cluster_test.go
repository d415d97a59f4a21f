//go:build linux

package migrate

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/wake"
	"purelb/internal/configwatch"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

func (c *oldCluster) spawn(t *testing.T, kubeconfig string, args ...string) *lab.Process {
	t.Helper()
	return c.Control.Spawn(t, lab.Command{Args: append([]string{"purelb", "migrate"}, args...), Env: []string{"KUBECONFIG=" + kubeconfig}})
}

func (c *oldCluster) wantFailure(t *testing.T, args []string, parts ...string) {
	t.Helper()
	result := c.CLI(t, args...)
	if result.Code != 1 {
		t.Errorf("want status 1: %s", result)
	}
	lab.WantText(t, result.Stdout+result.Stderr, parts...)
}

func TestV1Cluster(t *testing.T) {
	t.Parallel()
	c := newOldCluster(t, lab.Options{KubeProxy: true}, false, 50)
	v1, dir := c.state(t), filepath.Dir(c.WriteFile(t, "backups/.keep", ""))
	backup := filepath.Join(dir, "backup.yaml")
	c.waitServing(t)

	// This watch waits through the migration, as that of an agent which was installed too early does.
	live := configwatch.Start(t.Context(), kube.NewCluster(t.Context(), c.Kube, lab.Namespace, ""), model.Options{Namespace: lab.Namespace})
	firstConfig := make(chan *model.Config, 1)
	go func() {
		wake.Await(t.Context(), live.Ready())
		firstConfig <- live.Current()
	}()

	t.Run("the daemons change nothing", func(t *testing.T) {
		start := time.Now()
		for _, command := range []string{"controller", "all"} {
			c.wantRefusal(t, command)
		}
		if writes := c.Writes(t, start); len(writes) > 0 {
			t.Errorf("they wrote %v", writes)
		}
		c.wantFailure(t, []string{"validate"}, "purelb migrate --cluster")
		c.waitAnswering(t, true)
	})

	t.Run("nothing changes without consent", func(t *testing.T) {
		lab.WantText(t, c.CLI(t, "migrate", "--cluster", "--dry-run", "--backup", backup).OK(t),
			"ServiceGroup default/routed becomes v2, remote\n", "ServiceGroup purelb/default becomes v2, local, in namespace purelb-system",
			"Delete Deployment purelb/allocator;", "namespace purelb is left")
		c.wantFailure(t, []string{"migrate", "--cluster", "--backup", backup}, "Go ahead?", "nothing was changed")
		c.wantFailure(t, []string{"migrate", "--cluster", "--yes", "--backup", dir + "/missing/backup.yaml"}, "stopped at step 1", "choose another place")
		c.wantFailure(t, []string{"migrate", "--cluster", "--yes", "--backup", backup, "--node-subnet", "192.168.1.128/26"},
			"ServiceGroup purelb/default: spec.local: the pool mixes", "remote pool with 192.168.1.192-192.168.1.250")
		if _, err := os.Stat(backup); err == nil {
			t.Error("a backup was written")
		}
		c.wantState(t, v1)
	})

	lab.Step(t, "the old agents stay while they have no successor", func(t *testing.T) {
		c.runOldPods(t)
		result := c.Operator(t, lab.Command{Args: []string{"purelb", "migrate", "--cluster", "--backup", backup, "--wait", "1ms"}, Stdin: "yes\n"})
		lab.WantText(t, result.Stderr, "purelb is not running on node-a, node-b", "Run the same command again")
		if c.get(t, "apps/v1", "DaemonSet", "purelb", "lbnodeagent") == nil {
			t.Error("the old agents were deleted")
		}
		if info, err := os.Stat(backup); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the backup: %v, %v", info, err)
		}
	})

	t.Run("a resumed run follows or refuses each flag", func(t *testing.T) {
		resume := func(flags ...string) []string {
			return append([]string{"migrate", "--cluster", "--yes", "--wait", "1ms"}, flags...)
		}
		c.wantFailure(t, resume("-n", "other"), "moves the objects to purelb-system", "--rollback "+backup)
		c.wantFailure(t, resume("--node-subnet", "10.0.0.0/8"), "local or remote by other subnets")
		c.wantFailure(t, resume("--node-subnet", "192.168.1.128/26"), "local or remote by other subnets")
		same := c.CLI(t, resume("--dry-run", "-n", lab.Namespace, "--backup", backup, "--node-subnet", "192.168.1.0/24,2001:db8:1::/64")...).OK(t)
		if strings.Contains(same, "copy of") {
			t.Errorf("the backup is there already: %s", same)
		}

		moved := filepath.Join(dir, "moved.yaml")
		lab.Must(t, os.Rename(backup, moved))
		lab.WantText(t, c.CLI(t, resume("--dry-run", "--metallb-namespace", "lb")...).OK(t), "--backup FILE writes one", "--metallb-namespace has no effect")
		c.wantFailure(t, resume("--backup", backup, "--image", "localhost/purelb:1"), "Write a copy of the backup to "+backup, "purelb is not running")
		if lab.ReadFile(t, backup) != lab.ReadFile(t, moved) {
			t.Error("the copy differs from the backup")
		}
		c.wantFailure(t, resume("--image", "localhost/purelb:2"), "already runs localhost/purelb:1", "set image DaemonSet/purelb purelb=localhost/purelb:2")
	})

	lab.Step(t, "every address is unchanged and answers", func(t *testing.T) {
		connection := c.Client.Connect(t, c.services["svc-00"][0])
		migration := c.spawn(t, c.Kubeconfig, "--cluster", "--yes", "--image", "localhost/purelb:1")
		migration.WaitLog(t, "waiting for purelb to start on node-a, node-b")
		c.Undisturbed(t, c.services, func() {
			// Until the second agent has a Lease, the first cannot tell that node's MAC from a foreign host's.
			c.Nodes[0].Purelb.Start(t, "all")
			c.Nodes[0].Purelb.WaitLog(t, "a node whose agent has not started answers")
			c.Nodes[1].Purelb.Start(t, "all")
			c.endOldPods(t)
			if code := migration.Wait(t); code != 0 {
				t.Fatalf("status %d: %s", code, migration.Log())
			}
			lab.WantText(t, migration.Log(), "Finish the migration", "Services with the addresses that they had: 50", "--rollback "+backup)
			c.waitAnswering(t, true)
		})
		lab.Must(t, connection.Check())
		if events := c.Kubectl(t, "get", "events", "-A", "--field-selector=reason=AddressConflict", "-o", "jsonpath={..message}"); events != "" {
			t.Errorf("false warnings: %s", events)
		}

		// The controller has seen every old Service once it has served a new one.
		c.CreateService(t, lab.Service{Name: "new"})
		if got := c.WaitAddresses(t, "new", 1)[0].String(); got != "192.168.1.128" {
			t.Errorf("a new Service got %s", got)
		}
		c.DeleteService(t, "new")
		c.wantAddresses(t)
	})

	t.Run("a daemon that waited starts with the pools", func(t *testing.T) {
		select {
		case cfg := <-firstConfig:
			if cfg.Pool("default") == nil || len(cfg.Objects.LBNodeAgents) == 0 {
				t.Errorf("its first configuration has %d pools and %d LBNodeAgents", len(cfg.Pools), len(cfg.Objects.LBNodeAgents))
			}
		case <-time.After(time.Minute):
			t.Error("it has no configuration")
		}
	})

	t.Run("only what was PureLB's is gone", func(t *testing.T) {
		state := c.state(t)
		lab.WantText(t, state, "servicegroups.purelb.io stored=[v2]", "lbnodeagents.purelb.io stored=[v2]",
			"purelb.io/v2 ServiceGroup purelb-system/default", `"labels":{"site":"edge"}`, `"remote":{"v4pools":[`, `"localInterface":"^eth0$"`,
			"Deployment default/allocator", "Role purelb/pod-lister", "DaemonSet purelb-system/purelb")
		for _, gone := range []string{"purelb.io/v1 ", "purelb/allocator", "lbnodeagent stored", "purelb/default", "ConfigMap", "migrating"} {
			if strings.Contains(state, gone) {
				t.Errorf("%q is still there", gone)
			}
		}
		lab.WantText(t, c.CLI(t, "migrate", "--cluster", "--image", "localhost/purelb:2").OK(t), "Nothing to migrate", "--image has no effect")
		// Server-side apply fails on an object that still has field managers of a version that is gone.
		converted := c.WriteFile(t, "v2.yaml", c.convert(t, lab.ReadFile(t, "testdata/objects-v1.yaml")))
		c.Kubectl(t, "apply", "--server-side", "--force-conflicts", "-f", converted)
	})

	t.Run("a rollback refuses the wrong file", func(t *testing.T) {
		text, err := os.ReadFile(backup)
		lab.Must(t, err)
		for content, want := range map[string]string{
			string(text[:len(text)/2]):                                       "not a complete backup",
			lab.ReadFile(t, "testdata/crds-v1.yaml"):                         "not a complete backup",
			strings.Replace(string(text), "\nversion: 1", "\nversion: 2", 1): "format version 2",
			strings.Replace(string(text), "cluster: ", "cluster: x", 1):      "another cluster",
		} {
			c.wantFailure(t, []string{"migrate", "--yes", "--rollback", c.WriteFile(t, "wrong.yaml", content)}, want)
		}
	})

	lab.Step(t, "a rollback restores the v1 objects", func(t *testing.T) {
		c.Apply(t, strings.NewReplacer("name: default", "name: later", "192.168.1.", "10.9.9.", "db8:1:", "db8:9:").Replace(lab.DefaultGroup))
		c.Kubectl(t, "patch", "servicegroup", "later", "-n", lab.Namespace, "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/keep"]}}`)
		c.Undisturbed(t, c.services, func() {
			c.stopPurelb(t)
			lab.WantText(t, c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t), "ServiceGroup purelb-system/later is not in the backup")
			c.startOldAgents(t)
			if marksFollowRewrites(t) { // Otherwise only PureLB's process shows what it uses, as TestTakeoverFromV2 checks.
				for _, n := range c.Nodes {
					n.Run(t, "purelb", "cleanup")
				}
			}
			c.waitAnswering(t, true)
		})
		c.wantState(t, v1)
		saved, err := filepath.Glob(dir + "/purelb-before-rollback-*.yaml")
		if err != nil || len(saved) != 1 {
			t.Fatalf("what was replaced is in %v, %v", saved, err)
		}
		lab.WantText(t, c.CLI(t, "validate", "-f", saved[0]).OK(t), "pool later: 10.9.9.128")
	})

	t.Run("a NetBox group moves with its token, and a lost address is reported", func(t *testing.T) {
		c.applyObjects(t, `
{apiVersion: purelb.io/v1, kind: ServiceGroup, metadata: {name: ipam, namespace: default},
 spec: {netbox: {url: "https://netbox.example.com/", tenant: edge, aggregation: default}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: netbox-client, namespace: purelb}, stringData: {user-token: hush}}`)
		c.addService(t, 50)
		c.runOldPods(t)
		second := filepath.Join(dir, "second.yaml")
		migration := c.spawn(t, c.Kubeconfig, "--cluster", "--yes", "--backup", second, "--wait", "0")
		migration.WaitLog(t, "] Delete DaemonSet")
		c.Kubectl(t, "patch", "service", "svc-50", "--subresource=status", "--type=merge", "-p", `{"status":{"loadBalancer":{"ingress":null}}}`)
		c.Kubectl(t, "delete", "pods", "--all", "-n", "purelb", "--force")
		if code := migration.Wait(t); code != 1 {
			t.Errorf("status %d", code)
		}
		lab.WantText(t, migration.Log(), "ServiceGroup default/ipam becomes v2, netbox, in namespace purelb-system", "default/svc-50 had [192.168.1.190] and has []")
		secret, err := kube.Secrets.In(c.Kube, lab.Namespace).Get(t.Context(), "netbox-client")
		if err != nil || string(secret.Data["user-token"]) != "hush" {
			t.Errorf("the token was not copied: %v", err)
		}
		if text, err := os.ReadFile(second); err != nil || strings.Contains(string(text), "user-token") {
			t.Errorf("the backup is unreadable (%v), or has the Secret", err)
		}
		c.DeleteService(t, "svc-50")
		delete(c.holders, c.services["svc-50"][0])
		delete(c.services, "svc-50")
		c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t)
		c.wantState(t, v1)
	})

	t.Run("the manual procedure works", func(t *testing.T) {
		converted := c.convert(t, c.Kubectl(t, "get", "servicegroups,lbnodeagents", "-A", "-o", "yaml", "--cache-dir", dir))
		c.Kubectl(t, "delete", "crd", "servicegroups.purelb.io", "lbnodeagents.purelb.io")
		c.Apply(t, c.CLI(t, "manifests", "--no-daemonset").OK(t))
		c.applyObjects(t, converted)
		c.Kubectl(t, "delete", "-n", "purelb", "deployment/allocator")
		c.StartAll(t, "all")
		c.Kubectl(t, "delete", "-n", "purelb", "daemonset/lbnodeagent")
		c.Kubectl(t, "delete", "-n", "purelb", "--ignore-not-found", "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings", "-l", "app=purelb")
		if state := c.state(t); strings.Contains(state, "purelb:lbnodeagent") {
			t.Error("the old roles are left")
		}
		c.stopOldAgents(t)
		c.waitAnswering(t, false)
		c.waitServing(t)
		c.wantAddresses(t)
	})
}

func TestTakeoverFromV2(t *testing.T) {
	t.Parallel()
	c := newOldCluster(t, lab.Options{KubeProxy: true}, true, 10)
	c.runOldPods(t)
	leases := kube.Leases.In(c.Kube, lab.Namespace)
	for _, n := range c.Nodes {
		c.Apply(t, "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: purelb-node-"+n.Name+", namespace: purelb-system,"+
			" labels: {app.kubernetes.io/name: purelb}, annotations: {purelb.io/subnets: '192.168.1.0/24,2001:db8:1::/64', purelb.io/instance: old}},"+
			" spec: {holderIdentity: "+n.Name+", leaseDurationSeconds: 10, renewTime: '"+time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")+"'}}")
	}
	oldLease, err := leases.Get(t.Context(), "purelb-node-node-a")
	lab.Must(t, err)
	before, backup := c.state(t), c.WriteFile(t, "backup.yaml", "Not to be overwritten.")

	t.Run("addresses and Leases are adopted in place", func(t *testing.T) {
		c.Undisturbed(t, c.services, func() {
			c.StartAll(t, "all")
			lab.Eventually(t, "the addresses to be adopted", func() error { return c.adopted(t) })
		})
		c.waitAnswering(t, true)
		lab.Eventually(t, "the Lease to be adopted", func() error {
			stored, err := leases.Get(t.Context(), oldLease.Name)
			lab.Must(t, err)
			lease, err := marks.DecodeLease(stored)
			if err == nil && (lease.Plain || stored.UID != oldLease.UID) {
				err = fmt.Errorf("it is %+v", stored)
			}
			return err
		})
		c.wantState(t, before)
	})

	t.Run("the older schema serves new Services", func(t *testing.T) {
		c.CreateService(t, lab.Service{Name: "new", Edit: func(svc *corev1.Service) { svc.Spec.LoadBalancerClass = new("purelb.io/purelbv2") }})
		c.WaitHolder(t, c.WaitAddresses(t, "new", 1)[0])
		c.wantAddresses(t)
		lab.WantText(t, c.CLI(t, "validate", "--own-routing", "--strict").OK(t), "Result: 0 FAIL, 0 WARN")
	})

	t.Run("the old workloads are retired, and come back", func(t *testing.T) {
		c.wantFailure(t, []string{"migrate", "--cluster", "--dry-run", "--image", "localhost/purelb:1", "-n", "other"}, "give --namespace purelb-system")
		migration := c.spawn(t, c.Kubeconfig, "--cluster", "--yes", "--backup", backup)
		c.Undisturbed(t, c.services, func() { c.endOldPods(t) })
		if code := migration.Wait(t); code != 0 {
			t.Fatalf("status %d: %s", code, migration.Log())
		}
		backup = strings.Replace(backup, ".yaml", "-2.yaml", 1)
		lab.WantText(t, migration.Log(), "need no conversion", "Write a backup to "+backup)
		c.waitAnswering(t, true)
		c.wantAddresses(t)
		lab.WantText(t, c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t), "purelb still runs on node-a, node-b")
		c.wantState(t, before)
	})

	t.Run("the CRDs can then be upgraded", func(t *testing.T) {
		c.Apply(t, c.CLI(t, "manifests", "--no-daemonset").OK(t))
		// Without its version, since the controller may write the status meanwhile.
		routed := regexp.MustCompile(`(?m)^  resourceVersion: .*\n`).ReplaceAllString(c.Kubectl(t, "get", "servicegroup", "routed", "-o", "yaml"), "")
		c.applyObjects(t, strings.Replace(routed, "\nspec:\n", "\nspec:\n  namespaces: [default]\n", 1))
		c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=60s", "servicegroup/routed")
	})

	t.Run("after a rollback PureLB has its own Leases, and cleanup leaves it its addresses", func(t *testing.T) {
		c.Undisturbed(t, c.services, func() {
			for _, n := range c.Nodes {
				n.Purelb.Kill(t)
			}
			c.Kubectl(t, "patch", "lease", oldLease.Name, "-n", lab.Namespace, "--type=merge", "-p", `{"spec":{"leaseDurationSeconds":30}}`)
			if out := c.CLI(t, "migrate", "--rollback", backup, "--yes").OK(t); strings.Contains(out, "cleanup") {
				t.Errorf("it advises cleanup: %s", out)
			}
			lab.WantText(t, c.Kubectl(t, "get", "leases", "-n", lab.Namespace, "-l", "app.kubernetes.io/component=lbnodeagent", "-o", "jsonpath={..leaseDurationSeconds}"), "10 10")

			// On one node PureLB's agent shows only by having written its addresses again, and on the other only by its process.
			a, b := c.Nodes[0], c.Nodes[1]
			for addr, found := range a.Addresses(t) {
				if routedSubnet.Contains(addr) {
					a.IP(t, fmt.Sprintf("addr replace %s dev kube-lb0", found.Prefix))
				} else if c.holders[addr] != nil {
					a.IP(t, fmt.Sprintf("addr replace %s dev eth0 valid_lft 300 preferred_lft 300", found.Prefix))
				}
			}
			program := filepath.Join(t.TempDir(), "lbnodeagent")
			lab.Must(t, os.Symlink("/bin/sh", program))
			b.Start(t, program, "-c", "echo started; sleep 600; true").WaitLog(t, "started")
			if !marksFollowRewrites(t) {
				a.Start(t, program, "-c", "echo started; sleep 600; true").WaitLog(t, "started")
			}
			a.Run(t, "purelb", "cleanup")
			lab.WantText(t, b.Run(t, "purelb", "cleanup"), "lbnodeagent runs here")
			c.waitAnswering(t, false)
		})
	})

	t.Run("validate checks the cluster", func(t *testing.T) { checkLiveValidation(t, c) })
	t.Run("validate -f agrees with the API server", func(t *testing.T) { checkAgreement(t, c) })
}

// adopted reports whether the new agents have recorded every local address as theirs, where it was.
func (c *oldCluster) adopted(t *testing.T) error {
	for name, addrs := range c.services {
		for _, addr := range addrs {
			if holder := c.holders[addr]; holder != nil && !holder.Addresses(t)[addr].IsSingleIP() {
				return fmt.Errorf("%s of %s is not a host address on %s", addr, name, holder.Name)
			}
		}
	}
	return nil
}
