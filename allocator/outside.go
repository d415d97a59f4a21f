package allocator

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/config"
)

// pickOutside returns the address that a NetBox pool has set aside for a. want is invalid if any will do.
func (l *ledger) pickOutside(_ *account, pool *config.Pool, _ corev1.IPFamily, _ netip.Addr) (netip.Addr, error) {
	return netip.Addr{}, refuse(causeUnavailable, pool.Name, "pool %q takes its addresses from NetBox, which this build cannot do", pool.Name)
}
