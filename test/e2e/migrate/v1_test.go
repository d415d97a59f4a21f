//go:build linux

package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"purelb/internal/base/wake"
	"purelb/internal/configwatch"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/install"
	"purelb/test/lab"
)

// v1Cluster is the one lab that the parts of TestV1Cluster share.
type v1Cluster struct {
	*oldCluster

	// initial is the state before any migration.
	initial     string
	dir, backup string
}

func TestV1Cluster(t *testing.T) {
	t.Parallel()
	c := &v1Cluster{oldCluster: newOldCluster(t, lab.Options{KubeProxy: true}, false, 50)}
	c.initial, c.dir = c.state(t), filepath.Dir(c.WriteFile(t, "backups/.keep", ""))
	c.backup = filepath.Join(c.dir, "backup.yaml")
	c.waitServing(t)

	// Each part starts where the one before it ends. After a failure, that state is built afresh.
	passed := true
	part := func(name string, rebuild, run func(*testing.T)) {
		passed = t.Run(name, func(t *testing.T) {
			if !passed {
				rebuild(t)
			}
			run(t)
		})
	}
	part("the daemons change nothing", c.rebuildV1, c.daemonsChangeNothing)
	part("nothing changes without consent", c.rebuildV1, c.nothingChangesWithoutConsent)
	part("a migration is stopped and finished", c.rebuildV1, c.stopAndFinish)
	part("a rollback refuses the wrong file", c.rebuildV2, c.rollbackRefusesWrongFiles)
	part("a rollback restores the v1 objects", c.rebuildV2, c.rollbackRestores)
	part("a NetBox group moves with its token, and a lost address is reported", c.rebuildRolledBack, c.netBoxAndLostAddress)
	part("the manual procedure works", c.rebuildV1, c.manualProcedure)
}

// putPureLBBack works from any state. It does without `purelb migrate`, which may be what has failed.
func (c *v1Cluster) putPureLBBack(t *testing.T) {
	for _, n := range c.Nodes {
		if n.Purelb.Process != nil {
			n.Purelb.Kill(t)
		}
		n.Run(t, "purelb", "cleanup")
	}
	// A finalizer would keep the CRD from going.
	for _, version := range []string{"v2", install.RestoringVersion} {
		_, err := c.api("purelb.io/"+version, "ServiceGroup", lab.Namespace).Patch(t.Context(), "later", kube.MetaPatch{Metadata: kube.Meta{Finalizers: &[]string{}}})
		lab.Must(t, kube.IgnoreNotFound(err))
	}
	c.Kubectl(t, "delete", "--ignore-not-found", "crd", "servicegroups.purelb.io", "lbnodeagents.purelb.io")
	c.Kubectl(t, "delete", "--ignore-not-found", "-n", "kube-system", "configmap/purelb-migration")
	c.Kubectl(t, "delete", "-n", lab.Namespace, "daemonsets,leases", "--all")
	c.Kubectl(t, "delete", "-n", c.namespace, "pods", "--all", "--force")
	c.installPureLB(t)
	c.startOldAgents(t)
	c.wantState(t, c.initial)
}

// rebuildV1 makes a v1 cluster without a backup.
func (c *v1Cluster) rebuildV1(t *testing.T) {
	lab.Must(t, os.RemoveAll(c.dir))
	lab.Must(t, os.Mkdir(c.dir, 0o755))
	c.putPureLBBack(t)
}

// rebuildRolledBack makes a v1 cluster with a backup.
func (c *v1Cluster) rebuildRolledBack(t *testing.T) {
	c.rebuildV2(t)
	c.putPureLBBack(t)
}

// rebuildV2 makes a migrated cluster, with its backup, on which purelb runs.
func (c *v1Cluster) rebuildV2(t *testing.T) {
	c.rebuildV1(t)
	c.CLI(t, "migrate", "--cluster", "--yes", "--backup", c.backup, "--wait", "0").OK(t)
	c.StartAll(t, "all")
	c.stopOldAgents(t)
	c.waitAnswering(t, false)
}

func (c *v1Cluster) stopAndFinish(t *testing.T) {
	// This watch waits through the migration, as that of an agent which was installed too early does.
	live := configwatch.Start(t.Context(), kube.NewCluster(t.Context(), c.Kube, lab.Namespace, ""), model.Options{Namespace: lab.Namespace}, zap.NewNop())
	firstConfig := make(chan *model.Config, 1)
	go func() {
		if wake.Await(t.Context(), live.Ready()) {
			firstConfig <- live.Current()
		}
	}()

	t.Run("the old agents stay while they have no successor", c.oldAgentsStay)
	t.Run("a resumed run follows or refuses each flag", c.resumeChecksFlags)
	t.Run("every address is unchanged and answers", c.finishUndisturbed)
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
	t.Run("only what was PureLB's is gone", c.onlyPureLBIsGone)
}

func (c *v1Cluster) daemonsChangeNothing(t *testing.T) {
	start := time.Now()
	for _, command := range []string{"controller", "all"} {
		c.wantRefusal(t, command)
	}
	if writes := c.Writes(t, start); len(writes) > 0 {
		t.Errorf("they wrote %v", writes)
	}
	c.wantFailure(t, []string{"validate"}, "purelb migrate --cluster")
	c.waitAnswering(t, true)
}

func (c *v1Cluster) nothingChangesWithoutConsent(t *testing.T) {
	lab.WantText(t, c.CLI(t, "migrate", "--cluster", "--dry-run", "--backup", c.backup).OK(t),
		"ServiceGroup default/routed becomes v2, remote\n", "ServiceGroup purelb/default becomes v2, local, in namespace purelb-system",
		"Delete Deployment purelb/allocator;", "namespace purelb is left")
	c.wantFailure(t, []string{"migrate", "--cluster", "--backup", c.backup}, "Go ahead?", "nothing was changed")
	c.wantFailure(t, []string{"migrate", "--cluster", "--yes", "--backup", c.dir + "/missing/backup.yaml"}, "stopped at step 1", "choose another place")
	c.wantFailure(t, []string{"migrate", "--cluster", "--yes", "--backup", c.backup, "--node-subnet", "192.168.1.128/26"},
		"ServiceGroup purelb/default: spec.local: the pool mixes", "remote pool with 192.168.1.192-192.168.1.250")
	if _, err := os.Stat(c.backup); err == nil {
		t.Error("a backup was written")
	}
	c.wantState(t, c.initial)
}

func (c *v1Cluster) oldAgentsStay(t *testing.T) {
	c.runOldPods(t)
	result := c.Operator(t, lab.Command{Args: []string{"purelb", "migrate", "--cluster", "--backup", c.backup, "--wait", "1ms"}, Stdin: "yes\n"})
	lab.WantText(t, result.Stderr, "purelb is not running on node-a, node-b", "Run the same command again")
	if c.get(t, "apps/v1", "DaemonSet", "purelb", "lbnodeagent") == nil {
		t.Error("the old agents were deleted")
	}
	if info, err := os.Stat(c.backup); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup: %v, %v", info, err)
	}
}

func (c *v1Cluster) resumeChecksFlags(t *testing.T) {
	resume := func(flags ...string) []string {
		return append([]string{"migrate", "--cluster", "--yes", "--wait", "1ms"}, flags...)
	}
	c.wantFailure(t, resume("-n", "other"), "moves the objects to purelb-system", "--rollback "+c.backup)
	c.wantFailure(t, resume("--node-subnet", "10.0.0.0/8"), "local or remote by other subnets")
	c.wantFailure(t, resume("--node-subnet", "192.168.1.128/26"), "local or remote by other subnets")
	same := c.CLI(t, resume("--dry-run", "-n", lab.Namespace, "--backup", c.backup, "--node-subnet", "192.168.1.0/24,2001:db8:1::/64")...).OK(t)
	if strings.Contains(same, "copy of") {
		t.Errorf("the backup is there already: %s", same)
	}

	moved := filepath.Join(c.dir, "moved.yaml")
	lab.Must(t, os.Rename(c.backup, moved))
	lab.WantText(t, c.CLI(t, resume("--dry-run", "--metallb-namespace", "lb")...).OK(t), "--backup FILE writes one", "--metallb-namespace has no effect")
	c.wantFailure(t, resume("--backup", c.backup, "--image", "localhost/purelb:1"), "Write a copy of the backup to "+c.backup, "purelb is not running")
	if lab.ReadFile(t, c.backup) != lab.ReadFile(t, moved) {
		t.Error("the copy differs from the backup")
	}
	c.wantFailure(t, resume("--image", "localhost/purelb:2"), "already runs localhost/purelb:1", "set image DaemonSet/purelb purelb=localhost/purelb:2")
}

func (c *v1Cluster) finishUndisturbed(t *testing.T) {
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
		lab.WantText(t, migration.Log(), "Finish the migration", "Services with the addresses that they had: 50", "--rollback "+c.backup)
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
}

func (c *v1Cluster) onlyPureLBIsGone(t *testing.T) {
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
}

func (c *v1Cluster) rollbackRefusesWrongFiles(t *testing.T) {
	text, err := os.ReadFile(c.backup)
	lab.Must(t, err)
	for content, want := range map[string]string{
		string(text[:len(text)/2]):                                       "not a complete backup",
		lab.ReadFile(t, "testdata/crds-v1.yaml"):                         "not a complete backup",
		strings.Replace(string(text), "\nversion: 1", "\nversion: 2", 1): "format version 2",
		strings.Replace(string(text), "cluster: ", "cluster: x", 1):      "another cluster",
	} {
		c.wantFailure(t, []string{"migrate", "--yes", "--rollback", c.WriteFile(t, "wrong.yaml", content)}, want)
	}
}

func (c *v1Cluster) rollbackRestores(t *testing.T) {
	c.Apply(t, strings.NewReplacer("name: default", "name: later", "192.168.1.", "10.9.9.", "db8:1:", "db8:9:").Replace(lab.DefaultGroup))
	c.Kubectl(t, "patch", "servicegroup", "later", "-n", lab.Namespace, "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/keep"]}}`)
	c.Undisturbed(t, c.services, func() {
		c.StopAll(t)
		lab.WantText(t, c.CLI(t, "migrate", "--rollback", c.backup, "--yes").OK(t), "ServiceGroup purelb-system/later is not in the backup")
		c.startOldAgents(t)
		if marksFollowRewrites(t) { // Otherwise only PureLB's process shows what it uses, as TestTakeoverFromV2 checks.
			for _, n := range c.Nodes {
				n.Run(t, "purelb", "cleanup")
			}
		}
		c.waitAnswering(t, true)
	})
	c.wantState(t, c.initial)
	saved, err := filepath.Glob(c.dir + "/purelb-before-rollback-*.yaml")
	if err != nil || len(saved) != 1 {
		t.Fatalf("what was replaced is in %v, %v", saved, err)
	}
	lab.WantText(t, c.CLI(t, "validate", "-f", saved[0]).OK(t), "pool later: 10.9.9.128")
}

func (c *v1Cluster) netBoxAndLostAddress(t *testing.T) {
	c.applyObjects(t, `
{apiVersion: purelb.io/v1, kind: ServiceGroup, metadata: {name: ipam, namespace: default},
 spec: {netbox: {url: "https://netbox.example.com/", tenant: edge, aggregation: default}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: netbox-client, namespace: purelb}, stringData: {user-token: hush}}`)
	c.addService(t, 50)
	defer func() {
		c.DeleteService(t, "svc-50")
		delete(c.holders, c.services["svc-50"][0])
		delete(c.services, "svc-50")
	}()
	c.runOldPods(t)
	second := filepath.Join(c.dir, "second.yaml")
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
	c.CLI(t, "migrate", "--rollback", c.backup, "--yes").OK(t)
	c.wantState(t, c.initial)
}

func (c *v1Cluster) manualProcedure(t *testing.T) {
	converted := c.convert(t, c.Kubectl(t, "get", "servicegroups,lbnodeagents", "-A", "-o", "yaml", "--cache-dir", c.dir))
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
}
