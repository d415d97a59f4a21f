package election

import (
	"maps"
	"slices"
)

// Leases returns the other nodes' Leases in the order of their names, including those that Restore loaded.
func (m *Machine) Leases() (all []Lease) {
	for _, name := range slices.Sorted(maps.Keys(m.members)) {
		if mb := m.members[name]; !mb.leaseless() {
			all = append(all, mb.lease)
		}
	}
	return all
}
