package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/install"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/metallb"
	"purelb/internal/ops/validate"
)

// fromMetalLB converts a cluster's MetalLB objects. It only adds objects, so it needs neither a
// backup nor a progress: running it again creates what is still missing.
type fromMetalLB struct {
	Plan

	client  *kube.Client
	options Options
}

// planMetalLB returns nil if the cluster has no MetalLB configuration.
func planMetalLB(ctx context.Context, client *kube.Client, options Options) (*Plan, error) {
	sources, err := metalLBDocuments(ctx, client, options.MetalLBNamespace)
	if err != nil || len(sources) == 0 {
		return nil, err
	}
	network, err := options.network(ctx, client)
	if err != nil {
		return nil, err
	}
	r := validate.Documents(sources, validate.Options{Namespace: options.Namespace})
	c := Conversion{Problems: r.Problems, Notes: r.Warnings}
	secrets := c.replaceMetalLB(r, options.Namespace, func() *convert.Network { return network }).Secrets
	if len(c.Problems) > 0 {
		return nil, refusal("MetalLB's objects cannot be converted as they are", c.Problems)
	}
	m := &fromMetalLB{client: client, options: options}
	missing, err := m.missing(ctx, c.Documents)
	if err != nil {
		return nil, err
	}
	if len(missing) == 0 && options.Image == "" {
		return &Plan{summary: "Nothing to migrate: MetalLB's objects in " + client.Host() + " have been converted."}, nil
	}
	m.summary = fmt.Sprintf("Convert MetalLB's objects in namespace %s of %s. They stay as they are, so no backup is written.", sources[0].Namespace, client.Host())
	m.closing, m.recovery = "Done. To go back, delete the new objects.", "Run the same command again to go on from here."
	if options.BackupPath != "" {
		m.note("--backup has no effect, since nothing is changed or deleted")
	}
	for _, p := range c.Notes {
		m.note("%s", p.Error())
	}
	m.add("Add namespace "+options.Namespace+" and purelb's CRDs, where they are missing", m.prepare)
	for _, secret := range secrets {
		m.add(fmt.Sprintf("Copy the BGP password in Secret %s/%s to %s", secret.Namespace, secret.Name, options.Namespace),
			func(ctx context.Context, _ io.Writer) error { return m.copySecret(ctx, secret) })
	}
	m.add("Create the new objects", func(ctx context.Context, _ io.Writer) error { return m.create(ctx, missing) }, describeEach(missing)...)
	return &m.Plan, m.planEnd(ctx)
}

// documentsOf returns the objects of a kind as their authors would write them. A missing CRD has none.
func documentsOf[T any](ctx context.Context, api kube.Resource[T], into *[]*manifest.Document) error {
	objects, err := api.List(ctx)
	for _, o := range objects {
		if err := api.CheckWhole(o); err != nil {
			return err
		}
		d, err := manifest.FromValue(o)
		if err != nil {
			return err
		}
		*into = append(*into, d.Declared())
	}
	return ignoreMissing(err)
}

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
		maps, err := kube.ConfigMaps.In(client, namespace).Where("metadata.name=" + name).List(ctx)
		if err != nil {
			return nil, err
		}
		for _, stored := range maps {
			stored.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
			d, err := manifest.FromValue(stored)
			if err != nil {
				return nil, err
			}
			if len(validate.Documents([]*manifest.Document{d}, validate.Options{}).Skipped) == 0 {
				found = append(found, d)
			}
		}
	}
	return found, nil
}

// missing returns the wanted objects that the cluster lacks, or refuses if they clash with those it has.
func (m *fromMetalLB) missing(ctx context.Context, wanted []*manifest.Document) ([]*object, error) {
	var present []*manifest.Document
	err := errors.Join(documentsOf(ctx, kinds.ServiceGroups.In(m.client, ""), &present), documentsOf(ctx, kinds.BGPConfigurations.In(m.client, ""), &present))
	if err != nil {
		return nil, err
	}
	options := validate.Options{Namespace: m.options.Namespace}
	known, together := validate.Documents(present, options).Problems, slices.Clone(present)
	var objects []*object
	// Backwards puts the BGPConfiguration first, so that its policies are there before the routes.
	for _, d := range slices.Backward(wanted) {
		if i := slices.IndexFunc(present, func(p *manifest.Document) bool { return p.String() == d.String() }); i >= 0 {
			if spec := present[i].Section("spec"); spec == nil || !bytes.Equal(spec.JSON(), d.Section("spec").JSON()) {
				return nil, fmt.Errorf("%s exists, and differs from what MetalLB's objects convert to: delete it, or merge in the output of `purelb migrate -f`", d)
			}
			continue
		}
		o := &object{}
		if err := o.UnmarshalJSON(d.JSON()); err != nil {
			return nil, err
		}
		objects, together = append(objects, o), append(together, d)
	}
	clashes := slices.DeleteFunc(validate.Documents(together, options).Problems, func(p manifest.Problem) bool { return slices.Contains(known, p) })
	if len(clashes) > 0 {
		return nil, refusal("the new objects would clash with ones that the cluster has", clashes)
	}
	return objects, nil
}

func (m *fromMetalLB) prepare(ctx context.Context, _ io.Writer) error {
	return ensure(ctx, m.client, append(install.CRDs(), install.Namespace(m.options.Namespace, true))...)
}

func (m *fromMetalLB) copySecret(ctx context.Context, key model.SecretKey) error {
	secret, err := kube.Secrets.In(m.client, key.Namespace).Get(ctx, key.Name)
	if err != nil {
		return err
	}
	api := kube.Secrets.In(m.client, m.options.Namespace)
	if err := ignoreExisting(api.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: key.Name}, Type: secret.Type, Data: secret.Data})); err != nil {
		return err
	}
	stored, err := api.Get(ctx, key.Name)
	if err == nil && !bytes.Equal(stored.Data[key.Key], secret.Data[key.Key]) {
		err = fmt.Errorf("%s already has a Secret %s, with another password: rename one of the two", m.options.Namespace, key.Name)
	}
	return err
}

func (m *fromMetalLB) create(ctx context.Context, objects []*object) error {
	for _, o := range objects {
		api := apiFor(m.client, o)
		if o.GetKind() == "BGPConfiguration" {
			api = kube.Custom[object](bgpv1.Group, bgpv1.Version, "configs", o.GetKind()).In(m.client, o.GetNamespace())
		}
		if err := retry(ctx, func() error { return ignoreExisting(api.Create(ctx, o)) }); err != nil {
			return fmt.Errorf("creating %s: %w", describe(o), err)
		}
	}
	return nil
}

// planEnd leaves MetalLB to whatever installed it, which would only bring it back.
func (m *fromMetalLB) planEnd(ctx context.Context) error {
	leftovers, err := metallb.Detect(ctx, m.client)
	if err != nil {
		return err
	}
	for _, l := range leftovers {
		if l.Running && m.options.Image != "" {
			return fmt.Errorf("%s, so --image is refused: first run %s", l.Message, l.Fix)
		}
		m.note("%s; run %s", l.Message, l.Fix)
	}
	if m.options.Image == "" {
		m.note("this does not install purelb; once MetalLB has stopped, run it without --metallb. If it runs with that flag now, the new objects win at once, and BGP sessions restart")
	} else if err := m.addInstall(ctx, m.client, m.options.Namespace, m.options.Image); err != nil {
		return err
	}
	before, err := listServiceAddresses(ctx, m.client)
	m.add("Check that every Service has the addresses that it had", func(ctx context.Context, out io.Writer) error {
		return checkAddresses(ctx, m.client, before, out)
	})
	return err
}
