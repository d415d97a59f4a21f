package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"purelb/crds/purelbv1"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
	"purelb/internal/ops/install"
)

// stockNames are the names that PureLB's manifests and chart give to each kind of object.
var stockNames = map[string][]string{
	"Deployment":         {"allocator"},
	"DaemonSet":          {"lbnodeagent"},
	"ServiceAccount":     {"allocator", "lbnodeagent"},
	"Role":               {"pod-lister", "purelb:allocator:leases"},
	"RoleBinding":        {"pod-lister", "purelb:allocator:leases"},
	"ClusterRole":        {"purelb:allocator", "purelb:lbnodeagent", "purelb:k8gobgp"},
	"ClusterRoleBinding": {"purelb:allocator", "purelb:lbnodeagent", "purelb:k8gobgp"},
}

// belongsToPureLB needs both a stock name and a mark of PureLB, because anybody may have an "allocator".
func belongsToPureLB(o *object) bool {
	marked := func(labels map[string]string) bool {
		return labels["app"] == "purelb" || labels["app.kubernetes.io/name"] == "purelb" || strings.HasPrefix(labels["helm.sh/chart"], "purelb-")
	}
	template := workloadOf(o).Template
	stockImage := func(c corev1.Container) bool { return strings.Contains(c.Image, "purelb/"+o.GetName()) }
	return slices.Contains(stockNames[o.GetKind()], o.GetName()) && (strings.HasPrefix(o.GetName(), "purelb:") ||
		marked(o.GetLabels()) || marked(template.Labels) || slices.ContainsFunc(template.Spec.Containers, stockImage))
}

// findPureLB reads what a migration from PureLB would change. earlierCRDs are those in the backup of a run that got
// no further than freezing.
func findPureLB(ctx context.Context, client *kube.Client, earlierCRDs []*object) (b backup, err error) {
	for _, kind := range convertedKinds {
		if err := b.addKind(ctx, client, kind, earlierCRDs); err != nil {
			return b, err
		}
	}
	b.Installed, err = findWorkloads(ctx, client, belongsToPureLB)
	if len(b.Installed) > 0 {
		b.Rights, err = findRights(ctx, client, namespacesOf(b.Installed))
	}
	return b, err
}

// addKind adds the CRD and the objects of a kind, if it is still v1.
func (b *backup) addKind(ctx context.Context, client *kube.Client, kind string, earlierCRDs []*object) error {
	crd, err := getCRD(ctx, client, crdName(kind))
	if err != nil {
		return err
	}
	served := versionWith(crd, "served")
	if isFrozen(crd) {
		crd = base.Find(earlierCRDs, func(saved *object) bool { return crdKind(saved) == kind })
		if crd == nil {
			return errors.New("a rollback was interrupted, or the record of a migration was deleted: run `purelb migrate --rollback BACKUP` first")
		}
	}
	if versionWith(crd, "storage") != "v1" {
		return nil
	}
	objects, err := swap{client: client, target: crd}.list(ctx, served)
	for _, o := range objects {
		o.SetAPIVersion(purelbv1.APIVersion)
	}
	b.CRDs, b.Objects = append(b.CRDs, crd), append(b.Objects, objects...)
	return err
}

// findRights returns the accounts, roles and bindings of the installs in the given namespaces.
func findRights(ctx context.Context, client *kube.Client, namespaces []string) ([]*object, error) {
	var found []*object
	for _, kind := range []string{"ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding"} {
		apiVersion := "rbac.authorization.k8s.io/v1"
		if kind == "ServiceAccount" {
			apiVersion = "v1"
		}
		for _, name := range stockNames[kind] {
			all, err := list(ctx, client, apiVersion, kind, "metadata.name="+name)
			if err != nil {
				return nil, err
			}
			found = append(found, all...)
		}
	}
	return base.Filter(found, func(o *object) bool {
		return belongsToPureLB(o) && (o.GetNamespace() == "" || slices.Contains(namespaces, o.GetNamespace()))
	}), nil
}

// beginFromPureLB starts the migration of a v1 cluster, or the takeover of a v2 one.
func (m *migration) beginFromPureLB(ctx context.Context, b backup) error {
	m.summary = fmt.Sprintf("Take over %s from PureLB. Its objects need no conversion.", m.client.Host())
	if err := m.start(ctx, &progress{Backup: b}); err != nil || len(b.CRDs) == 0 {
		return err
	}
	m.summary = fmt.Sprintf("Migrate %s from PureLB's v1 API.", m.client.Host())
	network, err := m.options.network(ctx, m.client)
	if err != nil {
		return err
	}
	notes, err := m.convert(network)
	for _, p := range notes {
		p.Object = "" // The problem's File names the object.
		m.note("%s", p)
	}
	return err
}

func (m *migration) planFromPureLB(ctx context.Context) error {
	for _, old := range m.Backup.CRDs {
		target, err := shippedCRD(crdKind(old))
		if err != nil {
			return err
		}
		m.swaps = append(m.swaps, newSwap(m.client, target, m.Converted))
	}
	if len(m.swaps) > 0 && !m.Committed {
		m.add("Stop serving the v1 API; the old agents keep their addresses", m.freeze)
	}
	m.planStopAllocators()
	if len(m.swaps) > 0 {
		m.planConversion()
	}
	m.addNotes()
	return m.planPureLBHandover(ctx)
}

func (m *migration) planConversion() {
	m.add("Convert the objects", func(ctx context.Context) error {
		if err := m.prepareNamespace(ctx); err != nil {
			return err
		}
		return forEachSwap(m.swaps, swap.rewrite)(ctx)
	}, m.changes()...)
	m.add("Replace the v1 CRDs with those of v2, and add those for BGP", func(ctx context.Context) error {
		if err := forEachSwap(m.swaps, swap.unfreeze)(ctx); err != nil {
			return err
		}
		return createFromManifests(ctx, m.client, install.CRDs()...)
	})
}

// freeze stops edits to the v1 objects and commits to the plan, if nobody has edited an object since it was read.
func (m *migration) freeze(ctx context.Context) error {
	if err := forEachSwap(m.swaps, swap.freeze)(ctx); err != nil {
		return err
	}
	live, err := servedObjects(ctx, m.swaps)
	if err != nil {
		return err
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
func (m *migration) prepareNamespace(ctx context.Context) error {
	if err := createFromManifests(ctx, m.client, install.Namespace(m.Namespace, true)); err != nil {
		return err
	}
	for _, from := range m.netboxTokenSources() {
		if _, err := copySecret(ctx, m.client, netboxSecret, from, m.Namespace); err == nil {
			fmt.Fprintf(m.out, "    copying Secret %s/%s, unless %s has one\n", from, netboxSecret, m.Namespace)
		} else if !apierrors.IsNotFound(err) {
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

func (m *migration) planPureLBHandover(ctx context.Context) error {
	if m.options.Image != "" {
		if !m.servedClassless() {
			return errors.New("the old allocator leaves Services without a loadBalancerClass alone, and --image would serve them: leave --image out, and install the chart with your defaultAnnouncer")
		}
		if old := namespacesOf(m.Backup.Installed); len(m.swaps) == 0 && len(old) > 0 && !slices.Contains(old, m.Namespace) {
			return fmt.Errorf("the old install is in namespace %s, and purelb in %s would ignore its LBNodeAgents and BGPConfiguration: give --namespace %[1]s, or move those and install without --image", old[0], m.Namespace)
		}
		if err := m.planInstall(ctx); err != nil {
			return err
		}
	}
	m.planStopAgents(nil)
	if rights := m.Backup.Rights; len(rights) > 0 {
		m.add("Delete the old accounts and roles", func(ctx context.Context) error {
			return remove(ctx, m.client, rights, belongsToPureLB)
		}, describeEach(rights)...)
	}
	return nil
}

// servedClassless reports whether the old allocator took Services without a class, as we do by default.
func (m *migration) servedClassless() bool {
	return !slices.ContainsFunc(ofKind(m.Backup.Installed, "Deployment"), func(o *object) bool { return envOf(o)["DEFAULT_ANNOUNCER"] != marks.Brand })
}

// addNotes adds what the user has to do or know beyond the steps.
func (m *migration) addNotes() {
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
		m.note("Secret %s/%s is copied to %s for the NetBox pools", from, netboxSecret, m.Namespace)
	}
	for _, namespace := range namespacesOf(m.Backup.Installed) {
		if namespace != m.Namespace && len(m.Backup.CRDs) == 0 {
			m.note("PureLB is in namespace %s, and LBNodeAgents and BGPConfigurations count only in the install namespace; move them to %s, or install in %[1]s", namespace, m.Namespace)
		} else if namespace != m.Namespace {
			m.note("namespace %s is left, with whatever else is in it; delete it yourself if nothing there is needed", namespace)
		}
	}
	if len(m.Backup.Installed) > 0 {
		o := m.Backup.Installed[0]
		if release := o.GetAnnotations()["meta.helm.sh/release-name"]; release != "" {
			m.note("PureLB came from Helm, and `helm uninstall` would delete its configuration objects; drop the release with `kubectl -n %s delete secret -l owner=helm,name=%s`", o.GetNamespace(), release)
		}
		m.note("if Flux, Argo CD or k3s applies PureLB's manifests, stop that first, without pruning: it would bring the old workloads back")
	}
}
