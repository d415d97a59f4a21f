package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/ops/install"
	"purelb/internal/ops/kubevip"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/validate"
)

// predecessor is a MetalLB or a kube-vip as it was found: its configuration in our objects, and the
// parts of it that the switch removes.
type predecessor struct {
	manifest.Outcome
	secrets []model.SecretKey
	backup  backup
}

// beginSwitch starts a switch from MetalLB or kube-vip. It leaves m.progress nil if there is nothing to do.
func (m *migration) beginSwitch(ctx context.Context) error {
	m.summary = fmt.Sprintf("Nothing to migrate: %s has no v1 CRDs, no workloads of PureLB and no configuration of MetalLB or kube-vip.", m.client.Host())
	for _, find := range []func(context.Context, *kube.Client, Options) (*predecessor, error){findMetalLB, findKubeVIP} {
		p, err := find(ctx, m.client, m.options)
		if err != nil {
			return err
		}
		if p == nil {
			continue
		}
		b := p.backup
		if len(p.Problems) > 0 {
			return refusal(b.From+"'s configuration cannot be converted as it is", p.Problems)
		}
		missing, err := m.missing(ctx, p.Documents)
		if err != nil {
			return err
		}
		if len(missing)+len(b.Installed)+len(b.Staying)+len(b.Hooks)+len(b.Conversions) == 0 && m.options.Image == "" {
			m.summary = fmt.Sprintf("Nothing to migrate: %s's configuration in %s has been converted.", b.From, m.client.Host())
			continue
		}
		m.summary = fmt.Sprintf("Switch %s from %s, whose configuration stays as it is.", m.client.Host(), b.From)
		for _, note := range p.Notes {
			m.note("%s", note)
		}
		return m.start(ctx, &progress{Backup: b, Converted: missing, Secrets: p.secrets})
	}
	if m.options.Image != "" {
		m.note("--image has no effect; to install or upgrade, apply the output of `purelb manifests --image %s`", m.options.Image)
	}
	return nil
}

// planSwitch adds the steps of a switch from MetalLB or kube-vip.
//
// The order leaves no address unanswered, and no two programs handing out addresses: the old controller
// stops, purelb starts, and only then do the old agents stop.
func (m *migration) planSwitch(ctx context.Context) error {
	m.add("Add namespace "+m.Namespace+" and purelb's CRDs, where they are missing", func(ctx context.Context) error {
		return createFromManifests(ctx, m.client, append(install.CRDs(), install.Namespace(m.Namespace, true))...)
	})
	for _, secret := range m.Secrets {
		m.add(fmt.Sprintf("Copy the BGP password in Secret %s/%s to %s", secret.Namespace, secret.Name, m.Namespace),
			func(ctx context.Context) error { return m.copyPassword(ctx, secret) })
	}
	m.planRemoveWebhooks()
	m.planStopAllocators()
	m.add("Create the new objects", func(ctx context.Context) error { return create(ctx, m.client, m.Converted) }, describeEach(m.Converted)...)
	return m.planSwitchHandover(ctx)
}

// oldScope returns the loadBalancerClass that the old load balancer served, or "", and whether it served Services without one.
func (b *backup) oldScope() (class string, classless bool) {
	if b.From == fromMetalLB {
		class = metalLBClass(b.Installed)
		return class, class == ""
	}
	class, classless = marks.KubeVIPClass, true
	for _, o := range base.Filter(slices.Concat(b.Installed, b.Staying), isServingKubeVIP) {
		env := envOf(o)
		class, classless = kubevip.Class(env), !kubevip.IsOn(env["lb_class_only"])
	}
	return class, classless
}

// oldServes reports whether a Service is one for the old load balancer.
func (b *backup) oldServes(svc *corev1.Service) bool {
	class, classless := b.oldScope()
	if svc.Spec.LoadBalancerClass != nil {
		return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && *svc.Spec.LoadBalancerClass == class
	}
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && classless
}

// planSwitchHandover starts purelb for the Services that the old load balancer served, and then stops the old agents.
func (m *migration) planSwitchHandover(ctx context.Context) error {
	class, classless := m.Backup.oldScope()
	services, err := kube.Services.In(m.client, "").List(ctx)
	if err != nil {
		return err
	}
	var flags, features []string
	if !classless || slices.ContainsFunc(services, func(svc *corev1.Service) bool { return svc.Spec.LoadBalancerClass != nil && m.Backup.oldServes(svc) }) {
		flags, features = []string{marks.FlagForClass(class)}, []string{"kube-vip"}
	}
	if !classless {
		flags = append(flags, "--default-announcer=none")
	}
	switch {
	case m.options.Image == "":
		m.note("this does not install purelb; start `%s` on each node when the command waits for it (or give --image)", strings.Join(append([]string{"purelb all"}, flags...), " "))
	case !classless:
		return fmt.Errorf("%s serves only the class %s, and --image would serve the Services without a class: leave --image out, and start purelb with %s", m.Backup.From, class, strings.Join(flags, " "))
	case len(flags) > 0 && class != marks.KubeVIPClass:
		return fmt.Errorf("%s serves the class %s, and --image would not: leave --image out, and start purelb with %s", m.Backup.From, class, flags[0])
	default:
		if err := m.planInstall(ctx, features...); err != nil {
			return err
		}
	}
	if len(m.Backup.Installed) > 0 {
		m.note("if Flux, Argo CD, an operator or k3s applies %s's manifests, stop that first, without pruning: it would bring the old workloads back", m.Backup.From)
	}
	m.planStopAgents(func(svc *corev1.Service) bool {
		return svc.DeletionTimestamp == nil && len(marks.StatusAddresses(svc)) > 0 && !marks.Ignored(svc) && m.Backup.oldServes(svc)
	})
	return nil
}

// documentsOf appends the objects of a kind, as their authors would write them. A missing CRD has none.
func documentsOf[T any](ctx context.Context, api kube.Resource[T], into *[]*manifest.Document) error {
	objects, err := api.List(ctx)
	for _, o := range objects {
		if err := api.CheckWhole(o); err != nil {
			return err
		}
		*into = append(*into, manifest.FromObjects(any(o).(metav1.Object))[0].Declared())
	}
	return kube.IgnoreNotFound(err)
}

// missing returns the wanted objects that the cluster lacks, or refuses if they clash with those it has.
func (m *migration) missing(ctx context.Context, wanted []*manifest.Document) ([]*object, error) {
	var present []*manifest.Document
	err := errors.Join(documentsOf(ctx, kinds.ServiceGroups.In(m.client, ""), &present), documentsOf(ctx, kinds.BGPConfigurations.In(m.client, ""), &present),
		documentsOf(ctx, kinds.LBNodeAgents.In(m.client, ""), &present))
	if err != nil {
		return nil, err
	}
	options := validate.Options{Namespace: m.options.Namespace}
	known, together := validate.Documents(present, options).Problems, slices.Clone(present)
	var objects []*object
	// Backwards puts the BGPConfiguration first, so that its policies are there before the routes.
	for _, d := range slices.Backward(wanted) {
		switch existing := base.Find(present, func(p *manifest.Document) bool { return p.String() == d.String() }); {
		case existing == nil:
			objects, together = append(objects, d.Object()), append(together, d)
		case d.Kind == "LBNodeAgent": // Every install has one, with defaults that the API server filled in.
			m.note("%s exists and is kept; see that it has the settings %s", d, d.Section("spec").JSON())
		case !existing.Has("spec") || !bytes.Equal(existing.Section("spec").JSON(), d.Section("spec").JSON()):
			return nil, fmt.Errorf("%s exists, and differs from what the old configuration converts to: delete it, or merge in the output of `purelb migrate -f`", d)
		}
	}
	clashes := slices.DeleteFunc(validate.Documents(together, options).Problems, func(p manifest.Problem) bool { return slices.Contains(known, p) })
	if len(clashes) > 0 {
		return nil, refusal("the new objects would clash with ones that the cluster has", clashes)
	}
	return objects, nil
}

func (m *migration) copyPassword(ctx context.Context, key model.SecretKey) error {
	original, err := copySecret(ctx, m.client, key.Name, key.Namespace, m.Namespace)
	if err != nil {
		return err
	}
	stored, err := kube.Secrets.In(m.client, m.Namespace).Get(ctx, key.Name)
	if err == nil && !bytes.Equal(stored.Data[key.Key], original.Data[key.Key]) {
		err = fmt.Errorf("%s already has a Secret %s, with another password: rename one of the two", m.Namespace, key.Name)
	}
	return err
}
