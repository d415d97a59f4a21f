package migrate

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/ops/install"
)

// A swap takes one kind to another API version, in either direction: freeze, rewrite, unfreeze.
//
// The API server refuses a CRD that lacks a version in status.storedVersions, and cannot read an
// object that is stored in a version that the CRD lacks. So the old version stays in the CRD, unserved,
// until every object has been stored again.
type swap struct {
	client *kube.Client
	// target is the CRD to end with, and objects are all that it shall then hold.
	target  *object
	objects []*object
}

func newSwap(client *kube.Client, target *object, all []*object) swap {
	return swap{client, target, base.Filter(all, func(o *object) bool { return o.GetKind() == crdKind(target) })}
}

func (s swap) interim() string {
	if versionWith(s.target, "storage") == purelbv2.Version {
		return install.MigratingVersion
	}
	return install.RestoringVersion
}

func (s swap) list(ctx context.Context, version string) (objects []*object, err error) {
	err = retry(ctx, func() error {
		objects, err = list(ctx, s.client, purelbv2.Group+"/"+version, crdKind(s.target), "")
		return err
	})
	return objects, err
}

// freeze serves only the interim version, which has no schema, and stores in the target's version.
func (s swap) freeze(ctx context.Context) error {
	err := retry(ctx, func() error {
		live, err := getCRD(ctx, s.client, s.target.GetName())
		if err != nil {
			return err
		}
		versions := []any{version{
			"name": s.interim(), "served": true, "storage": false,
			"schema": version{"openAPIV3Schema": version{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
		}}
		seen := []any{install.MigratingVersion, install.RestoringVersion}
		for _, v := range append(versionsOf(s.target), versionsOf(live)...) {
			if !slices.Contains(seen, v["name"]) {
				v["served"], v["storage"] = false, v["name"] == versionWith(s.target, "storage")
				versions, seen = append(versions, v), append(seen, v["name"])
			}
		}
		frozen := s.target.DeepCopy()
		if err := unstructured.SetNestedSlice(frozen.Object, versions, "spec", "versions"); err != nil {
			return err
		}
		return put(ctx, kube.WholeCRDs.In(s.client, ""), frozen, live)
	})
	if err == nil {
		_, err = s.list(ctx, s.interim())
	}
	return err
}

// rewrite makes a frozen kind hold exactly s.objects. It adds before it removes.
func (s swap) rewrite(ctx context.Context) error {
	crd, err := getCRD(ctx, s.client, s.target.GetName())
	if err == nil && crd == nil {
		err = s.freeze(ctx) // Somebody deleted the CRD, and its objects went with it.
	}
	if err != nil || (crd != nil && !isFrozen(crd)) {
		return err
	}
	kind := kindOf[object](purelbv2.Group+"/"+s.interim(), crdKind(s.target))
	return retry(ctx, func() error {
		found, err := s.list(ctx, s.interim())
		if err != nil {
			return err
		}
		live := map[string]*object{}
		for _, o := range found {
			live[kube.Key(o)] = o
		}
		for _, o := range s.objects {
			if err := ensureNamespaceOf(ctx, s.client, o); err != nil {
				return err
			}
			if err := put(ctx, kind.In(s.client, o.GetNamespace()), o, live[kube.Key(o)]); err != nil {
				return fmt.Errorf("writing %s: %w", describe(o), err)
			}
			delete(live, kube.Key(o))
		}
		for _, o := range live {
			if err := forceDelete(ctx, kind.In(s.client, o.GetNamespace()), o); err != nil {
				return fmt.Errorf("deleting %s: %w", describe(o), err)
			}
		}
		return nil
	})
}

// forceDelete removes the finalizers first. They would keep the object, in a form that does not fit the new CRD.
func forceDelete(ctx context.Context, api kube.Resource[object], o *object) error {
	if len(o.GetFinalizers()) > 0 {
		o.SetFinalizers(nil)
		if _, err := api.Update(ctx, o); err != nil {
			return err
		}
	}
	return kube.IgnoreNotFound(api.Delete(ctx, o.GetName(), o.GetUID()))
}

// unfreeze forgets the old stored version, and installs the target.
func (s swap) unfreeze(ctx context.Context) error {
	api := kube.WholeCRDs.In(s.client, "")
	err := retry(ctx, func() error {
		live, err := getCRD(ctx, s.client, s.target.GetName())
		if err != nil || !isFrozen(live) {
			return err
		}
		if err := unstructured.SetNestedStringSlice(live.Object, []string{versionWith(s.target, "storage")}, "status", "storedVersions"); err != nil {
			return err
		}
		live, err = api.UpdateStatus(ctx, live)
		if err != nil {
			return err
		}
		return put(ctx, api, s.target, live)
	})
	if err == nil {
		_, err = s.list(ctx, versionWith(s.target, "served"))
	}
	return err
}

// put creates want, or replaces live with it.
func put(ctx context.Context, api kube.Resource[object], want, live *object) error {
	want = creatable(want)
	if live == nil {
		_, err := api.Create(ctx, want)
		return err
	}
	want.SetUID(live.GetUID())
	want.SetResourceVersion(live.GetResourceVersion())
	// One empty entry clears the field managers, whose fields are those of the other version.
	want.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
	_, err := api.Update(ctx, want)
	return err
}

// servedObjects returns the objects of the swaps' kinds, in the version that each is served in now.
func servedObjects(ctx context.Context, swaps []swap) ([]*object, error) {
	var all []*object
	for _, s := range swaps {
		crd, err := getCRD(ctx, s.client, s.target.GetName())
		if err != nil {
			return nil, err
		}
		if served := versionWith(crd, "served"); served != "" {
			objects, err := s.list(ctx, served)
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

// forEachSwap returns a step that does work on each swap, in order.
func forEachSwap(swaps []swap, work func(swap, context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, s := range swaps {
			if err := work(s, ctx); err != nil {
				return fmt.Errorf("%s: %w", s.target.GetName(), err)
			}
		}
		return nil
	}
}
