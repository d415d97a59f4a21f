package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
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
	return convert.Survey(ctx, client)
}

type migration struct {
	*progress
	Plan

	client  *kube.Client
	options Options
	swaps   []swap
}

// PlanCluster plans the migration of a v1 cluster, the takeover of a v2 one, or the rest of either.
// It changes nothing.
func PlanCluster(ctx context.Context, client *kube.Client, options Options) (*Plan, error) {
	stored, err := loadProgress(ctx, client)
	if err != nil {
		return nil, err
	}
	if err := stored.reopenIfUndone(ctx, client); err != nil {
		return nil, err
	}
	if stored != nil && stored.Backup.From != "" {
		return planSwitch(ctx, client, options, stored)
	}
	m := &migration{progress: stored, client: client, options: options}
	if stored != nil && stored.Committed {
		err = m.resume()
	} else {
		err = m.begin(ctx)
	}
	if err != nil {
		return nil, err
	}
	if len(m.Backup.CRDs)+len(m.Backup.Installed) == 0 && stored == nil {
		if plan, err := planSwitch(ctx, client, options, nil); plan != nil || err != nil {
			return plan, err
		}
		plan := &Plan{summary: fmt.Sprintf("Nothing to migrate: %s has no v1 CRDs, no workloads of PureLB and no configuration of MetalLB or kube-vip.", client.Host())}
		if options.Image != "" {
			plan.note("--image has no effect; to install or upgrade, apply the output of `purelb manifests --image %s`", options.Image)
		}
		return plan, nil
	}
	for _, old := range m.Backup.CRDs {
		target, err := shippedCRD(crdKind(old))
		if err != nil {
			return nil, err
		}
		m.swaps = append(m.swaps, newSwap(client, target, m.Converted))
	}
	m.planConversion()
	if err := m.planHandover(ctx); err != nil {
		return nil, err
	}
	m.advise()
	m.planEnd()
	return &m.Plan, nil
}

func (m *migration) planEnd() {
	m.add("Check that every Service has the addresses that it had", m.finish)
	rollback := "`purelb migrate --rollback " + m.BackupPath + "`"
	m.closing = "Done. To go back: " + rollback
	if staying := m.Backup.Staying; len(staying) > 0 {
		m.closing = "One step is left to you, as kube-vip still announces Services too: " + setServing(staying, false) + ". To go back: " + rollback
	}
	m.recovery = "Run the same command again to go on from here. Once the backup is written, " + rollback + " goes back."
}

// begin starts a new migration from the cluster as it is.
func (m *migration) begin(ctx context.Context) error {
	var earlier *backup
	if m.progress != nil {
		earlier = &m.Backup
	}
	b, err := takeBackup(ctx, m.client, earlier)
	if err != nil {
		return err
	}
	if err := m.planBackup(b); err != nil {
		return err
	}
	m.summary = fmt.Sprintf("Take over %s from PureLB. Its objects need no conversion.", m.client.Host())
	if len(b.CRDs) == 0 {
		return nil
	}
	m.summary = fmt.Sprintf("Migrate %s from PureLB's v1 API.", m.client.Host())
	network, err := m.options.network(ctx, m.client)
	if err != nil {
		return err
	}
	notes, err := m.convert(network)
	for _, p := range notes {
		p.Object = ""
		m.note("%s", p.Error())
	}
	return err
}

func (m *migration) planBackup(b *backup) error {
	path, err := filepath.Abs(cmp.Or(m.options.BackupPath, timestamped("purelb-backup")))
	m.progress = &progress{Backup: *b, BackupPath: freePath(path), Namespace: m.options.Namespace}
	m.add("Write a backup to "+m.BackupPath, func(ctx context.Context, _ io.Writer) error {
		if err := m.writeBackup(); err != nil {
			return err
		}
		m.Committed = len(m.swaps) == 0
		return m.save(ctx, m.client)
	})
	return err
}

func (m *migration) writeBackup() error {
	if err := writeYAML(m.BackupPath, m.Backup); err != nil {
		return fmt.Errorf("%w; choose another place with --backup", err)
	}
	return nil
}

func (m *migration) planConversion() {
	if len(m.swaps) > 0 && !m.Committed {
		m.add("Stop serving the v1 API; the old agents keep their addresses", m.freeze)
	}
	m.planStopAllocators()
	if len(m.swaps) == 0 {
		return
	}
	m.add("Convert the objects", func(ctx context.Context, out io.Writer) error {
		if err := m.prepareNamespace(ctx, out); err != nil {
			return err
		}
		return each(m.swaps, swap.rewrite)(ctx, out)
	}, m.changes()...)
	m.add("Replace the v1 CRDs with those of v2, and add those for BGP", func(ctx context.Context, out io.Writer) error {
		if err := each(m.swaps, swap.unfreeze)(ctx, out); err != nil {
			return err
		}
		return ensure(ctx, m.client, install.CRDs()...)
	})
}

func (m *migration) planStopAllocators() {
	if allocators := slices.Concat(ofKind(m.Backup.Installed, "Deployment"), ofKind(m.Backup.Installed, "StatefulSet")); len(allocators) > 0 {
		m.add("Delete "+describeAll(allocators)+"; new Services wait from here on", func(ctx context.Context, _ io.Writer) error {
			return stop(ctx, m.client, allocators, isPartOf[m.Backup.from()])
		})
	}
}

// freeze stops edits to the v1 objects and commits to the plan, if nobody has edited an object since it was read.
func (m *migration) freeze(ctx context.Context, out io.Writer) error {
	if err := each(m.swaps, swap.freeze)(ctx, out); err != nil {
		return err
	}
	var live []*object
	for _, s := range m.swaps {
		objects, err := s.list(ctx, s.interim())
		if err != nil {
			return err
		}
		live = append(live, objects...)
	}
	revisions := func(objects []*object) map[string]string {
		all := map[string]string{}
		for _, o := range objects {
			all[describe(o)] = o.GetResourceVersion()
		}
		return all
	}
	if !maps.Equal(revisions(live), revisions(m.Backup.Objects)) {
		return errors.New("a ServiceGroup or LBNodeAgent changed after the plan was made, so a new plan is needed")
	}
	m.Committed = true
	return m.save(ctx, m.client)
}

// netboxSecret holds the NetBox token, in PureLB's install and in ours.
const netboxSecret = "netbox-client"

// prepareNamespace makes the install namespace, with the NetBox token if a group needs it.
func (m *migration) prepareNamespace(ctx context.Context, out io.Writer) error {
	if err := ensure(ctx, m.client, install.Namespace(m.Namespace, true)); err != nil {
		return err
	}
	for _, from := range m.netboxTokenSources() {
		secret, err := kube.Secrets.In(m.client, from).Get(ctx, netboxSecret)
		if err == nil {
			fmt.Fprintf(out, "    copying Secret %s/%s, unless %s has one\n", from, netboxSecret, m.Namespace)
			copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: netboxSecret}, Type: secret.Type, Data: secret.Data}
			err = ignoreExisting(kube.Secrets.In(m.client, m.Namespace).Create(ctx, copied))
		}
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (m *migration) netboxTokenSources() []string {
	if !slices.ContainsFunc(m.Converted, func(o *object) bool { return sourceOf(o) == "netbox" }) {
		return nil
	}
	return slices.DeleteFunc(namespacesOf(m.Backup.Installed), func(namespace string) bool { return namespace == m.Namespace })
}

func (m *migration) planHandover(ctx context.Context) error {
	if m.options.Image != "" {
		if !m.servedClassless() {
			return errors.New("the old allocator leaves Services without a loadBalancerClass alone, and --image would serve them: leave --image out, and install the chart with your defaultAnnouncer")
		}
		if old := namespacesOf(m.Backup.Installed); len(m.swaps) == 0 && len(old) > 0 && !slices.Contains(old, m.Namespace) {
			return fmt.Errorf("the old install is in namespace %s, and purelb in %s would ignore its LBNodeAgents and BGPConfiguration: give --namespace %[1]s, or move those and install without --image", old[0], m.Namespace)
		}
		if err := m.addInstall(ctx, m.client, m.Namespace, m.options.Image); err != nil {
			return err
		}
	}
	m.planStopAgents(nil)
	if rights := m.Backup.Rights; len(rights) > 0 {
		m.add("Delete the old accounts and roles", func(ctx context.Context, _ io.Writer) error {
			return remove(ctx, m.client, rights, isPureLBs)
		}, describeEach(rights)...)
	}
	return nil
}

// planStopAgents stops the old agents only once purelb runs beside them, and has taken on the Services that mustServe picks.
func (m *migration) planStopAgents(mustServe func(*corev1.Service) bool) {
	agents := ofKind(m.Backup.Installed, "DaemonSet")
	if m.options.Wait > 0 && len(agents)+len(m.Backup.Staying) > 0 {
		m.add(fmt.Sprintf("Wait up to %s for purelb to run beside each old agent", m.options.Wait), func(ctx context.Context, out io.Writer) error {
			if err := restartCrashed(ctx, m.client); err != nil {
				return err
			}
			return awaitSuccessors(ctx, m.client, slices.Concat(agents, m.Backup.Staying), mustServe, m.options.Wait, out)
		})
	}
	if len(agents) == 0 {
		return
	}
	m.add("Delete "+describeAll(agents)+"; from here on purelb alone answers for the addresses", func(ctx context.Context, _ io.Writer) error {
		if err := stop(ctx, m.client, agents, isPartOf[m.Backup.from()]); err != nil {
			return err
		}
		return restartCrashed(ctx, m.client)
	})
}

// servedClassless reports whether the old allocator took Services without a class, as we do by default.
func (m *migration) servedClassless() bool {
	return !slices.ContainsFunc(ofKind(m.Backup.Installed, "Deployment"), func(o *object) bool { return envOf(o)["DEFAULT_ANNOUNCER"] != marks.Brand })
}

func (m *migration) finish(ctx context.Context, out io.Writer) error {
	if m.Backup.From == fromKubeVIP { // A stopping kube-vip clears the status, which our controller then writes again.
		_ = poll(ctx, 30*time.Second, func() (bool, error) { return checkAddresses(ctx, m.client, m.Backup.Services, io.Discard) == nil, nil })
	}
	err := checkAddresses(ctx, m.client, m.Backup.Services, out)
	if _, final := errors.AsType[changedAddresses](err); err != nil && !final {
		return err
	}
	return cmp.Or(deleteProgress(ctx, m.client), err)
}

// advise adds what the user has to do, or know, besides.
func (m *migration) advise() {
	if m.options.MetalLBNamespace != "" {
		m.note("--metallb-namespace has no effect, since this migrates PureLB; run the command again afterwards to convert MetalLB's objects")
	}
	if len(m.options.Subnets) > 0 && len(m.swaps) == 0 {
		m.note("--node-subnet has no effect, since no object is converted")
	}
	if m.options.Image == "" {
		m.note("this does not install purelb; start it on each node, in namespace %s, once the CRDs are v2 (or give --image). Addresses answer only while an old or a new agent runs", m.Namespace)
	}
	if !m.servedClassless() {
		m.note("the old allocator left Services without a loadBalancerClass alone; to keep that, run purelb with --default-announcer=none")
	}
	for _, from := range m.netboxTokenSources() {
		m.note("Secret %s/%s is copied to %s for the NetBox groups", from, netboxSecret, m.Namespace)
	}
	for _, namespace := range namespacesOf(m.Backup.Installed) {
		if namespace != m.Namespace && len(m.Backup.CRDs) == 0 {
			m.note("PureLB is in namespace %s, and LBNodeAgents and BGPConfigurations count only in the install namespace; move them to %s, or install in %[1]s", namespace, m.Namespace)
		} else if namespace != m.Namespace {
			m.note("namespace %s is left, with whatever else is in it; delete it yourself if nothing there is needed", namespace)
		}
	}
	for _, o := range m.Backup.Installed[:min(1, len(m.Backup.Installed))] {
		if release := o.GetAnnotations()["meta.helm.sh/release-name"]; release != "" {
			m.note("PureLB came from Helm, and `helm uninstall` would delete its configuration objects; drop the release with `kubectl -n %s delete secret -l owner=helm,name=%s`", o.GetNamespace(), release)
		}
		m.note("if Flux, Argo CD or k3s applies PureLB's manifests, stop that first, without pruning: it would bring the old workloads back")
	}
}
