package migrate

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"purelb/internal/kube"
)

type rollback struct {
	*backup
	Plan

	client *kube.Client
	swaps  []swap
	leases []*coordinationv1.Lease
}

// PlanRollback plans the return to a backup, from any point of a migration or of an earlier rollback.
// It changes nothing.
func PlanRollback(ctx context.Context, client *kube.Client, path string) (*Plan, error) {
	b, err := readBackup(path)
	if err != nil {
		return nil, err
	}
	cluster, err := clusterID(ctx, client)
	if err != nil {
		return nil, err
	}
	if b.Cluster != "" && b.Cluster != cluster {
		return nil, fmt.Errorf("%s is the backup of another cluster than %s: choose the right one with --context; if this cluster was rebuilt, delete the file's \"cluster:\" line", path, client.Host())
	}
	r := &rollback{backup: b, client: client}
	r.summary = fmt.Sprintf("Roll %s back to the backup of %s.", client.Host(), b.Created.Format(time.RFC3339))
	r.closing, r.recovery = "Done.", "Run the same command again to go on from here."
	for _, crd := range b.CRDs {
		r.swaps = append(r.swaps, newSwap(client, crd, b.Objects))
	}
	ours, err := findWorkloads(ctx, client, isOurs)
	if err != nil {
		return nil, err
	}
	if err := r.planSaving(ctx, ours, freePath(filepath.Join(filepath.Dir(path), timestamped("purelb-before-rollback")))); err != nil {
		return nil, err
	}
	r.leases, err = kube.Leases.In(client, "").Labeled("app.kubernetes.io/name=purelb,app.kubernetes.io/component=lbnodeagent").List(ctx)
	if err != nil {
		return nil, err
	}
	if b.From == fromKubeVIP {
		if err := r.planReturnToKubeVIP(ctx); err != nil {
			return nil, err
		}
	}
	r.planRestoring(ours)
	// Owners may have asked for other addresses since the backup.
	services, err := listServiceAddresses(ctx, client)
	if err != nil {
		return nil, err
	}
	r.add("Check that every Service has the addresses that it had", func(ctx context.Context) error {
		return checkAddresses(ctx, client, services, r.out)
	})
	nodes, _, err := heartbeats{}.running(ctx, client)
	if len(nodes) > 0 && len(ours) == 0 {
		r.note("purelb still runs on %s; stop it there first, or it and %s will both hand out and announce addresses", strings.Join(nodes, ", "), b.from())
	}
	r.note("the addresses that purelb leaves on the nodes lapse within five minutes, unless %s takes them over", b.from())
	return &r.Plan, err
}

// planSaving keeps what the rollback overwrites, since the user may have edited or added objects.
func (r *rollback) planSaving(ctx context.Context, ours []*object, path string) error {
	current, err := servedObjects(ctx, r.swaps)
	if err != nil {
		return err
	}
	for _, o := range current {
		if !slices.ContainsFunc(r.Objects, func(old *object) bool { return old.GetKind() == o.GetKind() && old.GetName() == o.GetName() }) {
			r.note("%s is not in the backup, and is deleted", describe(o))
		}
	}
	r.add("Save what is replaced to "+path, func(ctx context.Context) error {
		current, err := servedObjects(ctx, r.swaps)
		if err != nil {
			return err
		}
		saved := &unstructured.UnstructuredList{}
		saved.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("List"))
		for _, o := range slices.Concat(current, ours) {
			saved.Items = append(saved.Items, *creatable(o))
		}
		if err := writeYAML(path, saved); err != nil {
			return fmt.Errorf("%w; copy the backup to a directory that you may write to", err)
		}
		return deleteProgress(ctx, r.client)
	})
	return nil
}

func (r *rollback) planRestoring(ours []*object) {
	if len(ours) > 0 {
		r.add("Delete "+describeAll(ours)+"; its addresses stay on the nodes", func(ctx context.Context) error {
			return stop(ctx, r.client, ours, isOurs)
		})
	}
	if len(r.swaps) > 0 {
		r.add("Stop serving the v2 API", forEachSwap(r.swaps, swap.freeze))
		r.add("Restore the v1 objects", forEachSwap(r.swaps, swap.rewrite), describeEach(r.Objects)...)
		r.add("Restore the v1 CRDs", forEachSwap(r.swaps, swap.unfreeze))
	}
	if r.from() == fromPureLB && len(r.leases) > 0 {
		r.add("Give the nodes' Leases PureLB's duration again", r.shortenLeases)
	} else if len(r.leases) > 0 {
		r.add("Delete the nodes' Leases, which another switch would take for running agents", r.deleteLeases)
	}
	if len(r.Conversions) > 0 {
		r.add("Restore the conversion webhooks of MetalLB's CRDs", func(ctx context.Context) error {
			return setConversions(ctx, r.client, r.Conversions)
		})
	}
	if installed := slices.Concat(r.Rights, r.Hooks, r.Installed); len(installed) > 0 {
		r.add("Restore what was deleted of "+r.from(), func(ctx context.Context) error {
			return create(ctx, r.client, installed)
		}, describeEach(installed)...)
	}
}

func (r *rollback) deleteLeases(ctx context.Context) error {
	for _, lease := range r.leases {
		if err := kube.Leases.In(r.client, lease.Namespace).Delete(ctx, lease.Name, ""); kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// shortenLeases undoes our agents' lengthening of the nodes' Leases. PureLB fails over when a Lease ends, and never
// changes the duration of one that exists. Deleting the Leases would not do: a PureLB agent that still runs makes no new one.
func (r *rollback) shortenLeases(ctx context.Context) error {
	duration := 10 * time.Second // That of PureLB's manifests and chart.
	for _, agent := range ofKind(r.Installed, "DaemonSet") {
		if own, err := time.ParseDuration(envOf(agent)["PURELB_LEASE_DURATION"]); err == nil && own >= time.Second {
			duration = own
		}
	}
	var patch struct {
		Spec coordinationv1.LeaseSpec `json:"spec"`
	}
	patch.Spec.LeaseDurationSeconds = new(int32(duration.Seconds()))
	for _, lease := range r.leases {
		if _, err := kube.Leases.In(r.client, lease.Namespace).Patch(ctx, lease.Name, patch); kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
