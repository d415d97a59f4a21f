package metallbconfig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/base/safetext"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
)

// readTimeout bounds how long a hung target keeps its config without a status.
const readTimeout = 10 * time.Second

// propagatedKinds has pools before the advertisements that name them.
var propagatedKinds = []string{kindAddressPool, kindIPAddressPool, kindL2Advertisement}

func kindNamed(kind string) kube.Kind[object] {
	return kube.Named[object](mlb.Group, mlb.Version, kind)
}

// A target is a cluster that gets a MetalLBConfig's objects.
type target struct {
	client *kube.Client
	// listed holds the resourceVersion of the last list of each kind that the cluster serves.
	listed map[string]string
}

func (t *target) api(kind string) kube.Resource[object] {
	return kindNamed(kind).In(t.client, targetNamespace)
}

func collectionPath(kind string) string {
	return path.Join("/apis", mlb.APIVersion, "namespaces", targetNamespace, kindNamed(kind).Plural())
}

func (t *target) collection(kind string) *rest.Request {
	return t.client.REST().Get().AbsPath(collectionPath(kind)).SetHeader("Accept", "application/json")
}

// read lists each kind in one request. Paging would let a server that is not
// trusted send without end.
func (t *target) read(ctx context.Context) ([]*object, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	t.listed = map[string]string{}
	var all []*object
	for _, kind := range propagatedKinds {
		result := t.collection(kind).Do(ctx)
		if err := result.Error(); apierrors.IsNotFound(err) {
			continue // MetalLB dropped AddressPool in 0.14.
		} else if err != nil {
			return nil, fmt.Errorf("cannot list %s in the target cluster: %w", kindNamed(kind).Plural(), err)
		}
		var list struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []object        `json:"items"`
		}
		if body, _ := result.Raw(); json.Unmarshal(body, &list) != nil {
			return nil, errors.New("the target does not answer like a Kubernetes API server: check the server in its kubeconfig")
		}
		t.listed[kind] = list.Metadata.ResourceVersion
		for i := range list.Items {
			list.Items[i].Kind = kind
			all = append(all, &list.Items[i])
		}
	}
	return all, nil
}

// sync makes the target match want, and reports whether it changed anything.
func (t *target) sync(ctx context.Context, want []*object, owner string) (changed bool, err error) {
	have, err := t.read(ctx)
	if err != nil {
		return false, err
	}
	for _, o := range want {
		if _, served := t.listed[o.Kind]; !served {
			return false, fmt.Errorf("the target cluster has no CRD %s.%s: run purelb there with --metallb, which installs it", kindNamed(o.Kind).Plural(), mlb.Group)
		}
	}
	p := diff(want, have, owner)
	var errs []error
	for _, o := range p.taken {
		errs = append(errs, fmt.Errorf("%s exists and was not created for this MetalLBConfig: rename the entry, or hand the object over with the annotation %s=%s", o, ownerAnnotation, owner))
	}
	for _, o := range p.write {
		err := t.write(ctx, o)
		changed, errs = changed || err == nil, append(errs, err)
		// MetalLB's webhook refuses a renamed pool for as long as the old one overlaps it, so the old one must go first.
		blockedByOld := (apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)) &&
			overlapsAny(o, p.prune) && !overlapsOthers(o, have, owner) && t.acceptsElsewhere(ctx, o)
		if err != nil && !blockedByOld {
			return changed, errors.Join(errs...)
		}
	}
	// The old entries stay until the new ones are in, lest a failed rename take addresses down.
	if len(p.taken) > 0 {
		return changed, errors.Join(errs...)
	}
	for _, o := range p.prune {
		if err := kube.IgnoreNotFound(t.api(o.Kind).Delete(ctx, o.Name, o.UID)); err != nil {
			return changed, errors.Join(append(errs, fmt.Errorf("cannot delete %s: %w", o, err))...)
		}
		changed = true
	}
	return changed, errors.Join(errs...)
}

// acceptsElsewhere reports whether the target would accept a pool if it had other addresses. It asks by a
// dry run, which passes through the same webhooks as a write and stores nothing.
func (t *target) acceptsElsewhere(ctx context.Context, pool *object) bool {
	var spec map[string]json.RawMessage
	if json.Unmarshal(pool.Spec, &spec) != nil {
		return false
	}
	spec["addresses"] = json.RawMessage(`["2001:db8:ffff::/48"]`) // For documentation, so no real pool has it.
	trial := *pool
	trial.Spec, _ = json.Marshal(spec) // Decoded JSON always encodes.
	body, _ := json.Marshal(trial)
	request := t.client.REST().Post().AbsPath(collectionPath(pool.Kind))
	if pool.ResourceVersion != "" {
		request = t.client.REST().Put().AbsPath(collectionPath(pool.Kind), pool.Name)
	}
	return request.Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error() == nil
}

func (t *target) write(ctx context.Context, o *object) error {
	send := t.api(o.Kind).Update
	if o.ResourceVersion == "" {
		send = t.create
	}
	stored, err := send(ctx, o)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", o, err)
	}
	if !sameSpec(o.Kind, stored.Spec, o.Spec) {
		return fmt.Errorf("the target cluster stored %s with the spec %s: update its CRD, or remove the fields that it lacks", o, safetext.Excerpt(string(stored.Spec)))
	}
	return nil
}

// create makes the namespace too, if it is missing.
func (t *target) create(ctx context.Context, o *object) (*object, error) {
	stored, err := t.api(o.Kind).Create(ctx, o)
	if !apierrors.IsNotFound(err) {
		return stored, err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: targetNamespace}}
	if _, err := kube.Namespaces.In(t.client, "").Create(ctx, namespace); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	return t.api(o.Kind).Create(ctx, o)
}

// notifyOnChange notifies s, once, if an object changes after the last read or
// the connection ends. The event is only a hint, so it is never decoded.
func (t *target) notifyOnChange(ctx context.Context, s wake.Signal) {
	for kind, version := range t.listed {
		watch := t.collection(kind).Param("watch", "true").Param("resourceVersion", version)
		go func() {
			pause := maxRetry // Without the right to watch, this polls.
			if events, err := watch.Stream(ctx); err == nil {
				_, _ = events.Read(make([]byte, 1))
				_ = events.Close()
				pause = minRetry
			}
			if wake.Sleep(ctx, pause) {
				s.Notify()
			}
		}()
	}
}
