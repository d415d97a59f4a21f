package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/metallb"
	"purelb/internal/ops/validate"
)

// belongsToMetalLB recognises MetalLB's controller and speakers, and the daemon that holds their sessions in FRR-K8s mode.
func belongsToMetalLB(o *object) bool {
	labels := workloadOf(o).Template.Labels
	named := func(name string) bool { return labels["app"] == name || labels["app.kubernetes.io/name"] == name }
	return named("metallb") || o.GetKind() == "DaemonSet" && named("frr-k8s")
}

// replaceMetalLB puts into c ServiceGroups and a BGPConfiguration in the place of the MetalLB documents that r found
// valid. It returns the Secrets that have to be copied to namespace.
func replaceMetalLB(c *manifest.Outcome, r *validate.Result, namespace string, subnets []netip.Prefix) []model.SecretKey {
	converted := metallb.Convert(r.Config, namespace, subnets)
	c.Notes = append(c.Notes, base.Map(slices.Concat(converted.Guesses, converted.Lost), r.Locate)...)
	c.Documents = slices.DeleteFunc(c.Documents, validate.IsMetalLB)
	for _, d := range manifest.FromObjects(converted.Objects...) {
		c.Documents = append(c.Documents, d.Declared())
	}
	if len(c.Documents) == 0 {
		c.Fail(r.Documents[0], "", "there is no pool and no peer to convert", "name all of MetalLB's files together")
	}
	// The new objects may clash with ones that the files already had.
	c.Problems = append(c.Problems, validate.Documents(c.Documents, validate.Options{}).Problems...)
	return converted.Secrets
}

// findMetalLB returns nil if the cluster has no MetalLB configuration.
func findMetalLB(ctx context.Context, client *kube.Client, options Options) (*predecessor, error) {
	sources, err := metalLBDocuments(ctx, client, options.MetalLBNamespace)
	if err != nil || len(sources) == 0 {
		return nil, err
	}
	network, err := options.network(ctx, client)
	if err != nil {
		return nil, err
	}
	r := validate.Documents(sources, validate.Options{Namespace: options.Namespace})
	p := &predecessor{Outcome: manifest.Outcome{Problems: r.Problems, Notes: r.Warnings}, backup: backup{From: fromMetalLB}}
	if len(p.Problems) == 0 {
		p.secrets = replaceMetalLB(&p.Outcome, r, options.Namespace, network.Subnets)
	}
	all, err := findWorkloads(ctx, client, belongsToMetalLB)
	if err != nil {
		return nil, err
	}
	elsewhere := func(o *object) bool { return o.GetNamespace() != sources[0].Namespace }
	p.backup.Installed = slices.DeleteFunc(slices.Clone(all), elsewhere)
	if slices.ContainsFunc(ofKind(all, "Deployment"), elsewhere) {
		return p, nil // The webhooks may be those of the other MetalLB.
	}
	return p, p.backup.addHooks(ctx, client)
}

// conversion is the spec.conversion of a CRD.
type conversion = map[string]any

func (b *backup) addHooks(ctx context.Context, client *kube.Client) error {
	webhooks, webhooksErr := metallb.Webhooks(ctx, client)
	crds, crdsErr := metallb.ConvertedCRDs(ctx, client)
	if err := errors.Join(webhooksErr, crdsErr); err != nil {
		return err
	}
	for _, name := range webhooks {
		hook, err := kindOf[object]("admissionregistration.k8s.io/v1", metallb.WebhookKind).In(client, "").Get(ctx, name)
		if err != nil {
			return err
		}
		b.Hooks = append(b.Hooks, creatable(hook))
	}
	b.Conversions = map[string]conversion{}
	for _, name := range crds {
		crd, err := kube.WholeCRDs.In(client, "").Get(ctx, name)
		if err != nil {
			return err
		}
		b.Conversions[name], _, _ = unstructured.NestedMap(crd.Object, "spec", "conversion")
	}
	return nil
}

// planRemoveWebhooks frees MetalLB's objects from its webhooks, which fail every request once its controller is gone.
func (m *migration) planRemoveWebhooks() {
	details, none := describeEach(m.Backup.Hooks), map[string]conversion{}
	for _, name := range slices.Sorted(maps.Keys(m.Backup.Conversions)) {
		details, none[name] = append(details, "the conversion webhook of CRD "+name), conversion{"strategy": "None", "webhook": nil}
	}
	if len(details) > 0 {
		m.add("Remove MetalLB's webhooks", func(ctx context.Context) error {
			return errors.Join(remove(ctx, m.client, m.Backup.Hooks, func(*object) bool { return true }), setConversions(ctx, m.client, none))
		}, details...)
	}
}

func setConversions(ctx context.Context, client *kube.Client, byCRD map[string]conversion) error {
	for name, c := range byCRD {
		if _, err := kube.CRDs.In(client, "").Patch(ctx, name, map[string]map[string]conversion{"spec": {"conversion": c}}); kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// metalLBClass returns the --lb-class of MetalLB's workloads, or "".
func metalLBClass(workloads []*object) string {
	for _, o := range workloads {
		for _, c := range workloadOf(o).Template.Spec.Containers {
			if found := classFlag.FindStringSubmatch(strings.Join(slices.Concat(c.Command, c.Args), " ")); found != nil {
				return found[1]
			}
		}
	}
	return ""
}

var classFlag = regexp.MustCompile(`-lb-class[= ]([^-\s]\S*)`)

// metalLBDocuments returns the configuration of the one MetalLB in namespace, or in any if that is empty.
func metalLBDocuments(ctx context.Context, client *kube.Client, namespace string) (all []*manifest.Document, err error) {
	err = errors.Join(
		documentsOf(ctx, kinds.IPAddressPools.In(client, namespace), &all), documentsOf(ctx, kinds.AddressPools.In(client, namespace), &all),
		documentsOf(ctx, kinds.L2Advertisements.In(client, namespace), &all), documentsOf(ctx, kinds.BGPAdvertisements.In(client, namespace), &all),
		documentsOf(ctx, kinds.BGPPeers.In(client, namespace), &all), documentsOf(ctx, kinds.Communities.In(client, namespace), &all),
		documentsOf(ctx, kinds.BFDProfiles.In(client, namespace), &all))
	// A MetalLB that has objects no longer reads the ConfigMap that an upgrade may have left.
	if err == nil && len(all) == 0 {
		all, err = oldConfigMaps(ctx, client, namespace)
	}
	if i := slices.IndexFunc(all, func(d *manifest.Document) bool { return d.Namespace != all[0].Namespace }); i >= 0 && err == nil {
		err = fmt.Errorf("there are MetalLB objects in namespaces %s and %s, and MetalLB reads only its own: name that with --metallb-namespace", all[0].Namespace, all[i].Namespace)
	}
	return all, err
}

func oldConfigMaps(ctx context.Context, client *kube.Client, namespace string) (found []*manifest.Document, err error) {
	for _, name := range []string{"config", "metallb", "metallb-config"} {
		named, err := kube.ConfigMaps.In(client, namespace).Where("metadata.name=" + name).List(ctx)
		if err != nil {
			return nil, err
		}
		for _, stored := range named {
			stored.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
		}
		found = append(found, manifest.FromObjects(named...)...)
	}
	return base.Filter(found, validate.IsOldConfigMap), nil
}
