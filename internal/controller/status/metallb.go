package status

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/kinds"
)

// putIPAddressPools writes MetalLB's counters. MetalLB's own CRD drops the condition beside them.
func (w *Writer) putIPAddressPools(ctx context.Context, s *Snapshot) error {
	var errs []error
	for _, pool := range s.cfg.Objects.MetalLB.IPAddressPools {
		ref := kinds.IPAddressPools.Ref(pool)
		p, inForce := s.pools[ref]
		status := mlb.IPAddressPoolStatus{Conditions: []metav1.Condition{s.ready(ref, inForce && p.Stale, p.trouble)}}
		if inForce {
			status.AssignedIPv4, status.AvailableIPv4 = p.v4.Used, *p.v4.Free()
			status.AssignedIPv6, status.AvailableIPv6 = p.v6.Used, *p.v6.Free()
		}
		errs = append(errs, putStatus(ctx, w, kinds.IPAddressPools, pool, status, func(pool *mlb.IPAddressPool) (*mlb.IPAddressPoolStatus, *[]metav1.Condition) {
			return &pool.Status, &pool.Status.Conditions
		}))
	}
	return errors.Join(errs...)
}
