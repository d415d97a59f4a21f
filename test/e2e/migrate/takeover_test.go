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

	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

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
