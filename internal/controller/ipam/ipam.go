// Package ipam runs the allocator's Sources: one worker for each NetBox pool, and one for all DHCP
// pools. A worker holds the Ledger's lock only between requests, so a slow server delays no other pool.
package ipam

import (
	"context"
	"net/netip"
	"reflect"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/allocator"
	"purelb/internal/base"
	"purelb/internal/base/metric"
	"purelb/internal/kube"
)

// Options are the settings that all pools share.
type Options struct {
	// NetBoxClusterID names the cluster in NetBox's records. If empty, the UID of kube-system does.
	NetBoxClusterID string
	// NetBoxToken serves the pools that name no Secret.
	NetBoxToken string
}

// NewMetrics registers the counter for Sources.Operations.
func NewMetrics(registry prometheus.Registerer) *prometheus.CounterVec {
	return metric.Counters(registry, "purelb_netbox_operations_total", "Operations on NetBox, by their outcome.", "pool", "operation", "result")
}

// Sources runs the Sources of one Ledger.
type Sources struct {
	Options    Options
	Cluster    *kube.Cluster
	Log        *zap.Logger
	Operations *prometheus.CounterVec

	// Lock guards the Ledger and the state of every Source.
	Lock   sync.Locker
	Ledger *allocator.Ledger
	// Requeue asks for a new decision on some Services. Changed follows each change to the Ledger. Both are called under Lock.
	Requeue func(...*allocator.Account)
	Changed func()

	netBoxes map[string]*netBoxSource
	dhcp     *dhcpSource
	workers  sync.WaitGroup
}

// Init must come before any other method, and before the Ledger's first decision.
func (s *Sources) Init() {
	s.netBoxes, s.dhcp = map[string]*netBoxSource{}, newDHCPSource(s)
	s.Ledger.SetSource(allocator.DHCPSource, s.dhcp)
}

// Observe follows Ledger.Observe. The caller holds Lock.
func (s *Sources) Observe(key string, svc *corev1.Service) { s.dhcp.observe(key, svc) }

// Follow starts and stops Sources to match the Ledger's configuration. live has the Leases of the running agents. The caller holds Lock.
func (s *Sources) Follow(ctx context.Context, live []*coordinationv1.Lease) {
	s.dhcp.follow(ctx, live)
	cfg := s.Ledger.Config()
	for _, pool := range cfg.Pools {
		switch old := s.netBoxes[pool.Name]; {
		case pool.NetBox == nil:
		case old != nil && !old.retired && reflect.DeepEqual(old.spec, pool.NetBox):
			old.pool = pool
		default:
			work, stop := context.WithCancel(ctx)
			source := s.replaceNetBox(pool, stop)
			s.workers.Go(func() { source.run(work) })
		}
	}
	for name, source := range s.netBoxes {
		source.retired = cfg.Pool(name) != source.pool
		if source.retired && len(source.records) == 0 && len(s.Ledger.Releasing(name)) == 0 {
			source.stop()
			delete(s.netBoxes, name)
			s.Ledger.SetSource(name, nil)
			s.Operations.DeletePartialMatch(map[string]string{"pool": name})
		}
	}
}

// Wake has every Source look for work in the Ledger. The caller holds Lock.
func (s *Sources) Wake() {
	s.dhcp.wake.Notify()
	for _, source := range s.netBoxes {
		source.wake.Notify()
	}
}

// servedHolders returns the Services that have addr booked, without those of other load balancers.
func (s *Sources) servedHolders(addr netip.Addr) []*allocator.Account {
	return base.Filter(s.Ledger.Holders(addr), func(a *allocator.Account) bool { return s.Ledger.Config().Claims(a.Service) })
}

func (s *Sources) requeueClaims(claims []*allocator.Claim) {
	for _, c := range claims {
		s.Requeue(c.Account)
	}
}

// Wait returns when every worker has ended, after the context of Follow has.
func (s *Sources) Wait() { s.workers.Wait() }
