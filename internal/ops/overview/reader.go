package overview

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	discoveryv1 "k8s.io/api/discovery/v1"

	"purelb/internal/base/wake"
	"purelb/internal/configwatch"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/install"
)

const firstListTimeout = 20 * time.Second

// Reader takes snapshots of one install.
type Reader struct {
	Client    *kube.Client
	Namespace string
	// Follow makes later snapshots come from watches, in place of new lists. The watches last as long as the ctx of that snapshot.
	Follow bool

	caches     sync.Map // A *kube.Cache for each type of object.
	config     *model.Live
	options    model.Options // Those with which config was started.
	stopConfig context.CancelFunc
}

// NewReader finds the install, starting from the namespace given.
func NewReader(ctx context.Context, client *kube.Client, given string) *Reader {
	return &Reader{Client: client, Namespace: FindNamespace(ctx, client, given)}
}

// Config returns the install, and its configuration as its controller sees it.
func (r *Reader) Config(ctx context.Context) (*Install, *model.Config, error) {
	in, err := r.Install(ctx)
	if err != nil {
		return nil, nil, err
	}
	if r.config == nil || !reflect.DeepEqual(r.options, in.Options) {
		if _, err := install.CheckVersion(ctx, r.Client); err != nil {
			return nil, nil, err
		}
		r.watchConfig(ctx, in.Options)
	}
	ctx, cancel := context.WithTimeout(ctx, firstListTimeout)
	defer cancel()
	if !wake.Await(ctx, r.config.Ready()) {
		return nil, nil, errors.New("the configuration could not be read in time: check that you may list and watch PureLB's objects in all namespaces")
	}
	return in, r.config.Current(), nil
}

func (r *Reader) watchConfig(ctx context.Context, options model.Options) {
	if r.stopConfig != nil {
		r.stopConfig()
	}
	ctx, r.stopConfig = context.WithCancel(ctx)
	r.config, r.options = configwatch.Start(ctx, kube.NewCluster(ctx, r.Client, r.Namespace, ""), options, zap.NewNop()), options
}

// Snapshot reads the cluster.
func (r *Reader) Snapshot(ctx context.Context) (*Snapshot, error) {
	in, cfg, err := r.Config(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Install: in, Config: cfg}
	var endpoints []*discoveryv1.EndpointSlice
	var group errgroup.Group
	group.Go(listInto(ctx, r, kube.Services.In(r.Client, ""), &s.services))
	group.Go(listInto(ctx, r, kube.Nodes.In(r.Client, ""), &s.Nodes))
	group.Go(listInto(ctx, r, kube.EndpointSlices.In(r.Client, ""), &endpoints))
	group.Go(listInto(ctx, r, kinds.ServiceGroups.In(r.Client, ""), &s.groups))
	group.Go(listInto(ctx, r, kinds.BGPNodeStatuses.In(r.Client, ""), &s.BGP))
	if err := group.Wait(); err != nil {
		return nil, err
	}
	s.index(endpoints)
	return s, nil
}

// listInto returns a function that reads all objects of a kind. A kind without a CRD has none.
func listInto[T any](ctx context.Context, r *Reader, api kube.Resource[T], into *[]*T) func() error {
	return func() (err error) {
		if !r.Follow {
			*into, err = api.List(ctx)
			return kube.IgnoreNotFound(err)
		}
		kind := reflect.TypeFor[T]()
		stored, ok := r.caches.Load(kind)
		if !ok { // Nothing is trimmed: the reports need managedFields to tell who wrote what, and when.
			stored = kube.Watch(ctx, api, func(obj *T) *T { return obj })
			r.caches.Store(kind, stored)
		}
		cache := stored.(*kube.Cache[T])
		ctx, cancel := context.WithTimeout(ctx, firstListTimeout)
		defer cancel()
		if cache.Wait(ctx) != nil {
			return fmt.Errorf("the %s objects could not be read in time: check that you may watch them", kind.Name())
		}
		*into = cache.List()
		return nil
	}
}
