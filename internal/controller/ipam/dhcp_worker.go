package ipam

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/allocator"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// planPause lets one plan cover a burst of changes.
const planPause = 50 * time.Millisecond

// follow takes in the live agents, and starts the worker once there is a use for it.
func (d *dhcpSource) follow(ctx context.Context, live []*coordinationv1.Lease) {
	hasPool := slices.ContainsFunc(d.Ledger.Config().Pools, func(p *model.Pool) bool { return p.DHCP != nil })
	if !hasPool && len(d.published) == 0 && len(d.leases) == 0 {
		return
	}
	if d.nodeNames == nil {
		d.workers.Go(func() { d.run(ctx) })
	}
	d.nodes, d.nodeNames = nil, map[string]bool{}
	for _, obj := range live {
		if lease, err := marks.DecodeLease(obj); err == nil {
			d.nodes = append(d.nodes, lease)
		}
	}
	base.Sort(d.nodes, func(a, b election.Lease) int { return cmp.Compare(a.Node, b.Node) })
	for _, node := range d.Cluster.Nodes().List() {
		label, _, _ := strings.Cut(node.Name, ".")
		d.nodeNames[label] = true
	}
	d.wake.Notify()
}

// run needs no timer, since follow wakes it every few seconds.
func (d *dhcpSource) run(ctx context.Context) {
	for wake.Await(ctx, d.wake) {
		d.readClusterID(ctx)
		for svc, conditions := range d.changes() {
			if err := d.write(ctx, svc, conditions); err != nil && ctx.Err() == nil {
				d.Log.Warn("cannot record a DHCP lease; trying again", zap.String("service", kube.Key(svc)), zap.Error(err))
				wake.Sleep(ctx, firstRetry)
				if !kube.Answered(err) {
					break
				}
			}
		}
		wake.Sleep(ctx, planPause)
	}
}

func (d *dhcpSource) readClusterID(ctx context.Context) {
	if d.clusterID != "" || time.Now().Before(d.readID.due) { // Only the worker writes these.
		return
	}
	ns, err := kube.Namespaces.In(d.Cluster.Client, "").Get(ctx, "kube-system")
	d.Lock.Lock()
	defer d.Lock.Unlock()
	d.readID.record(time.Now(), err, time.Minute)
	if err != nil {
		d.requeueClaims(d.Ledger.Claims(allocator.DHCPSource))
		return
	}
	d.clusterID = string(ns.UID)
}

// changes returns the new conditions of each Service whose records are not as planned.
func (d *dhcpSource) changes() map[*corev1.Service][]metav1.Condition {
	d.Lock.Lock()
	defer d.Lock.Unlock()
	now, changes := time.Now(), map[*corev1.Service][]metav1.Condition{}
	for key, records := range d.plan(now) {
		if slices.Equal(records, d.published[key]) {
			continue
		}
		svc := d.Ledger.Account(key).Service
		if conditions := marks.WithDHCP(svc.Status.Conditions, records, now); conditions != nil {
			changes[svc] = *conditions
		}
	}
	return changes
}

func (d *dhcpSource) write(ctx context.Context, svc *corev1.Service, conditions []metav1.Condition) error {
	err := kube.SetConditions(ctx, d.Cluster.Client, svc, conditions)
	if apierrors.IsConflict(err) {
		return nil // The watch brings the newer version, and with it a new plan.
	}
	return err
}
