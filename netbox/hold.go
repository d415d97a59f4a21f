package netbox

import (
	"context"
	"errors"
	"net/netip"
	"slices"
)

// Holding is an address that Services already have.
type Holding struct {
	Address netip.Addr
	// Services share the address. The first is named if the record names none of them.
	Services []Service
	// Adopt allows taking over an active record without a marker, as PureLB
	// leaves them. Set it only if the address was never seen marked: otherwise
	// such a record is one that the site has taken back.
	Adopt bool
}

// Hold makes NetBox show that the cluster holds an address, and writes nothing
// if it does already. A record that is missing or someone else's is left as it
// is, and reported as NotOurs.
func (p *Pool) Hold(ctx context.Context, h Holding) (Record, error) {
	if len(h.Services) == 0 || !h.Address.IsValid() {
		return Record{}, errors.New("a holding needs an address and a Service")
	}
	return retryRaces(func() (record, error) {
		records, err := p.recordsAt(ctx, h.Address)
		if err != nil {
			return record{}, err
		}
		r, err := p.recordOf(h, records)
		if err != nil {
			return record{}, err
		}
		named := slices.ContainsFunc(h.Services, func(s Service) bool { return s.UID == r.marker().service })
		if p.ours(r) && named && r.active() {
			return r, nil
		}
		return p.take(ctx, r, h.Services[0])
	})
}

// recordOf picks the record that stands for h among all those of its address.
func (p *Pool) recordOf(h Holding, records []record) (record, error) {
	if len(records) == 0 {
		return record{}, fail(NotOurs, "NetBox has no record of %s: add one with status reserved for %s, and it will be claimed", h.Address, p.scope())
	}
	var candidates []record
	for _, r := range records {
		switch {
		case p.ours(r) && (r.active() || p.free(r)):
			return r, nil
		case p.free(r), h.Adopt && r.active() && r.AssignedID == 0 && p.inScope(r) && !p.foreign(r):
			candidates = append(candidates, r)
		}
	}
	switch len(candidates) {
	case 0:
		return record{}, fail(NotOurs, "NetBox does not show %s as this cluster's: %s: move the Service to another address, or make the record reserved for %s with no description",
			h.Address, records[0], p.scope())
	case 1:
		return candidates[0], nil
	}
	return record{}, fail(NotOurs, "NetBox has %d records of %s for %s: set vrf, or delete the duplicates", len(candidates), h.Address, p.scope())
}
