package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/install"
)

// Options shape the migration of a cluster.
type Options struct {
	// Namespace is the install namespace. Unless NamespaceGiven is set, a migration that is resumed keeps its own.
	Namespace      string
	NamespaceGiven bool
	// Subnets are those of the nodes. Without any, the cluster's records stand in.
	Subnets []netip.Prefix
	// BackupPath is a file in the current directory if empty.
	BackupPath string
	// Image, if set, installs our DaemonSet.
	Image string
	// Wait is how long our agents get to start before the old ones are stopped. 0 does not wait.
	Wait time.Duration
	// MetalLBNamespace is where MetalLB's objects are. If it is empty, they must all be in one.
	MetalLBNamespace string
}

func (o Options) network(ctx context.Context, client *kube.Client) (*convert.Network, error) {
	if len(o.Subnets) > 0 {
		return &convert.Network{Subnets: o.Subnets}, nil
	}
	return convert.ReadNetwork(ctx, client)
}

// A migration is the plan for one cluster. It has the same outline for every load balancer: write a backup, stop the
// old controller, put the new objects in place, wait for purelb, stop the old agents, and check the addresses.
type migration struct {
	*progress
	Plan

	client  *kube.Client
	options Options
	// swaps has an entry for each CRD that is converted from v1.
	swaps []swap
}

// PlanCluster plans the takeover of a cluster from PureLB, MetalLB or kube-vip, or the rest of one that was interrupted.
// It changes nothing.
func PlanCluster(ctx context.Context, client *kube.Client, options Options) (*Plan, error) {
	m := &migration{client: client, options: options}
	err := m.beginOrResume(ctx)
	if err != nil || m.progress == nil {
		return &m.Plan, err
	}
	if m.Backup.from() == fromPureLB {
		err = m.planFromPureLB(ctx)
	} else {
		err = m.planSwitch(ctx)
	}
	m.planEnd()
	return &m.Plan, err
}

// beginOrResume sets the summary and, unless there is nothing to do, m.progress.
func (m *migration) beginOrResume(ctx context.Context) error {
	stored, err := loadProgress(ctx, m.client)
	if err != nil {
		return err
	}
	var earlierCRDs []*object
	if stored != nil {
		if err := stored.uncommitIfV1IsBack(ctx, m.client); err != nil {
			return err
		}
		if stored.Committed {
			m.progress = stored
			return m.resume()
		}
		earlierCRDs = stored.Backup.CRDs
	}
	b, err := findPureLB(ctx, m.client, earlierCRDs)
	if err != nil {
		return err
	}
	if len(b.CRDs)+len(b.Installed) == 0 && stored == nil {
		return m.beginSwitch(ctx)
	}
	return m.beginFromPureLB(ctx, b)
}

// start sets m.progress for a new migration, completes its backup, and adds the step that stores both.
func (m *migration) start(ctx context.Context, p *progress) error {
	path, err := filepath.Abs(cmp.Or(m.options.BackupPath, timestamped("purelb-backup")))
	if err != nil {
		return err
	}
	m.progress, p.BackupPath, p.Namespace = p, freePath(path), m.options.Namespace
	m.add("Write a backup to "+m.BackupPath, func(ctx context.Context) error {
		if err := m.writeBackup(); err != nil {
			return err
		}
		m.Committed = len(m.swaps) == 0
		return m.save(ctx, m.client)
	})
	b := &p.Backup
	b.Kind, b.Version, b.Created = backupKind, backupVersion, metav1.Now()
	b.Cluster, err = clusterID(ctx, m.client)
	if err == nil {
		b.Services, err = listServiceAddresses(ctx, m.client)
	}
	return err
}

func (m *migration) planEnd() {
	m.add("Check that every Service has the addresses that it had", m.finish)
	rollback := "`purelb migrate --rollback " + m.BackupPath + "`"
	m.closing = "Done. To go back: " + rollback
	if staying := m.Backup.Staying; len(staying) > 0 {
		m.closing = "One step is left to you, as kube-vip still announces Services too: " + howToSetServing(staying, false) + ". To go back: " + rollback
	}
	m.recovery = "Run the same command again to go on from here. Once the backup is written, " + rollback + " goes back."
}

func (m *migration) writeBackup() error {
	if err := writeYAML(m.BackupPath, m.Backup); err != nil {
		return fmt.Errorf("%w; choose another place with --backup", err)
	}
	return nil
}

func (m *migration) planStopAllocators() {
	if allocators := ofKind(m.Backup.Installed, "Deployment", "StatefulSet"); len(allocators) > 0 {
		m.add("Delete "+describeAll(allocators)+"; new Services wait from here on", func(ctx context.Context) error {
			return stop(ctx, m.client, allocators, isPartOf[m.Backup.from()])
		})
	}
}

// planStopAgents stops the old agents only once purelb runs beside them, and has taken on the Services that mustServe picks.
func (m *migration) planStopAgents(mustServe func(*corev1.Service) bool) {
	agents := ofKind(m.Backup.Installed, "DaemonSet")
	if m.options.Wait > 0 && len(agents)+len(m.Backup.Staying) > 0 {
		m.add(fmt.Sprintf("Wait up to %s for purelb to run beside each old agent", m.options.Wait), func(ctx context.Context) error {
			return m.awaitSuccessors(ctx, slices.Concat(agents, m.Backup.Staying), mustServe)
		})
	}
	if len(agents) == 0 {
		return
	}
	m.add("Delete "+describeAll(agents)+"; from here on purelb alone answers for the addresses", func(ctx context.Context) error {
		if err := stop(ctx, m.client, agents, isPartOf[m.Backup.from()]); err != nil {
			return err
		}
		return restartCrashed(ctx, m.client)
	})
}

func (m *migration) finish(ctx context.Context) error {
	if m.Backup.From == fromKubeVIP { // A stopping kube-vip clears the status, which our controller then writes again.
		_ = poll(ctx, 30*time.Second, func() (bool, error) { return checkAddresses(ctx, m.client, m.Backup.Services, io.Discard) == nil, nil })
	}
	err := checkAddresses(ctx, m.client, m.Backup.Services, m.out)
	if _, final := errors.AsType[changedAddresses](err); err != nil && !final {
		return err
	}
	return cmp.Or(deleteProgress(ctx, m.client), err)
}

// planInstall adds our DaemonSet. The step changes nothing that exists, so an install from another image is refused.
func (m *migration) planInstall(ctx context.Context, enable ...string) error {
	namespace, image := m.Namespace, m.options.Image
	manifests, err := install.Manifests(install.Options{Namespace: namespace, Image: image, Enable: enable})
	if err != nil {
		return err
	}
	ours, err := findWorkloads(ctx, m.client, isOurs)
	if err != nil {
		return err
	}
	for _, o := range ours {
		if o.GetNamespace() != namespace {
			return fmt.Errorf("purelb is already installed as %s, and --image would add another in namespace %s: delete the first, or leave --image out", describe(o), namespace)
		}
		for _, c := range workloadOf(o).Template.Spec.Containers {
			if c.Name == "purelb" && c.Image != image {
				return fmt.Errorf("%s already runs %s, and --image does not change it: leave --image out, or first run `kubectl -n %s set image %s/%s %s=%s`",
					describe(o), c.Image, namespace, o.GetKind(), o.GetName(), c.Name, image)
			}
		}
	}
	m.add(fmt.Sprintf("Install purelb in namespace %s, from %s", namespace, image), func(ctx context.Context) error {
		return createFromManifests(ctx, m.client, manifests)
	})
	return nil
}
