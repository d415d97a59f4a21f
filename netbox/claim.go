package netbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"purelb/internal/base"
)

// Request asks for one address.
type Request struct {
	Service Service
	// Family is 4 or 6. It is not needed with Address.
	Family int
	// Address, if valid, is the only address that will do.
	Address netip.Addr
	// Usable, if set, is false for addresses that the cluster uses otherwise.
	Usable func(netip.Addr) bool
	// Last, if set, is true for addresses to take only if there is no other.
	Last func(netip.Addr) bool
}

// fits reports whether addr would satisfy the request.
func (q Request) fits(addr netip.Addr) bool {
	return (q.Family == 0 || q.Family == familyOf(addr)) &&
		(!q.Address.IsValid() || q.Address == addr) &&
		addr.IsGlobalUnicast() && !addr.Is4In6() &&
		(q.Usable == nil || q.Usable(addr))
}

func (q Request) lastResort(addr netip.Addr) bool { return q.Last != nil && q.Last(addr) }

// noun names what the request is for, in messages.
func (q Request) noun() string {
	if q.Family == 0 {
		return "address"
	}
	return fmt.Sprintf("IPv%d address", q.Family)
}

func familyOf(addr netip.Addr) int {
	if addr.Is4() {
		return 4
	}
	return 6
}

// Claim takes an address for a Service. If an earlier call for that Service
// left a fitting record, Claim returns that one, so it is safe to call again
// after any failure. A write that NetBox carries out only after the next call
// can leave a second record, which Sweep frees.
func (p *Pool) Claim(ctx context.Context, req Request) (Record, error) {
	if req.Address.IsValid() {
		req.Family = familyOf(req.Address)
	}
	if req.Service.UID == "" || req.Family != 4 && req.Family != 6 {
		return Record{}, errors.New("a claim needs a Service UID, and family 4 or 6")
	}
	refused := map[int64]error{}
	r, err := retryRaces(func() (record, error) {
		// Look again in each round: the race may have been lost to a late write of our own.
		if r, err := p.resume(ctx, req); r.ID != 0 || err != nil {
			return r, err
		}
		switch {
		case req.Address.IsValid():
			return p.claimAddress(ctx, req)
		case len(p.prefixes) > 0:
			return p.claimAvailable(ctx, req)
		default:
			return p.claimReserved(ctx, req, refused)
		}
	})
	if len(refused) > 0 && (ReasonOf(err) == PoolEmpty || errors.Is(err, errChanged)) {
		err = refused[slices.Min(slices.Collect(maps.Keys(refused)))]
	}
	return r, err
}

// resume returns the record of an earlier claim of the Service, or zero. It writes a new
// marker to that record, which defeats a release that may still be on its way.
func (p *Pool) resume(ctx context.Context, req Request) (record, error) {
	earlier, err := p.marked(ctx, p.tenantFilter(req.Family), req.Service.UID)
	r := base.Find(earlier, func(r record) bool { return r.active() && p.inScope(r) && p.covers(r.addr()) && req.fits(r.addr()) })
	if err != nil || r.ID == 0 {
		return record{}, err
	}
	if r.marker().origin == originCreated {
		if err := p.yieldToOlder(ctx, r); err != nil {
			return record{}, err
		}
	}
	return p.take(ctx, r, req.Service)
}

// free reports whether r is a reserved record that anyone may claim. One that
// still has another cluster's marker may be in use there.
func (p *Pool) free(r record) bool {
	return r.Status.Value == statusReserved && r.AssignedID == 0 && p.inScope(r) && !p.foreign(r)
}

// claimReserved takes the next reserved record. One that NetBox refuses to
// change, such as a duplicate, goes into refused so that it blocks no other.
func (p *Pool) claimReserved(ctx context.Context, req Request, refused map[int64]error) (record, error) {
	next, err := p.nextReserved(ctx, req, refused)
	if err != nil {
		return record{}, err
	}
	r, err := p.take(ctx, next, req.Service)
	if ReasonOf(err) == Rejected && !errors.Is(err, errChanged) {
		refused[next.ID] = err
		return record{}, errChanged
	}
	return r, err
}

// nextReserved returns the lowest free record, reading no more pages than it must.
func (p *Pool) nextReserved(ctx context.Context, req Request, skip map[int64]error) (record, error) {
	filter := p.tenantFilter(req.Family)
	filter.Set("status", statusReserved)
	var best record
	err := p.scan(ctx, filter, func(r record) bool {
		if !p.free(r) || !req.fits(r.addr()) || skip[r.ID] != nil {
			return true
		}
		keepLooking := req.lastResort(r.addr())
		if !keepLooking || best.ID == 0 {
			best = r
		}
		return keepLooking
	})
	if err == nil && best.ID == 0 {
		return best, fail(PoolEmpty, "NetBox has no free %s for %s: add records with that tenant and status reserved", req.noun(), p.scope())
	}
	return best, err
}

// claimAddress takes the requested address: its free record, one that this
// cluster has not yet given back, or a new one if it lies in a prefix.
func (p *Pool) claimAddress(ctx context.Context, req Request) (record, error) {
	if !req.fits(req.Address) {
		return record{}, fail(NotFree, "%s is in use, or is no address for a Service: ask for another", req.Address)
	}
	if !p.covers(req.Address) {
		return record{}, fail(NotFree, "%s is outside the prefixes %v: ask for an address in them", req.Address, p.prefixes)
	}
	records, err := p.recordsAt(ctx, req.Address)
	if err != nil {
		return record{}, err
	}
	var parent prefix
	if len(p.prefixes) > 0 {
		parent, err = p.findPrefix(ctx, base.Find(p.prefixes, func(cidr netip.Prefix) bool { return cidr.Contains(req.Address) }))
		if err != nil {
			return record{}, err
		}
		records = slices.DeleteFunc(records, func(r record) bool { return r.VRF.id() != parent.VRF.id() })
	}
	for _, r := range records {
		if p.free(r) || p.ours(r) && p.inScope(r) && r.active() && r.AssignedID == 0 {
			return p.take(ctx, r, req.Service)
		}
	}
	switch {
	case len(records) > 0:
		return record{}, fail(NotFree, "%s is not free in NetBox: %s: ask for an address that is reserved for %s", req.Address, records[0], p.scope())
	case parent.ID == 0:
		return record{}, fail(NotFree, "NetBox has no record of %s: add one with status reserved for %s", req.Address, p.scope())
	case !parent.offers(req.Address):
		return record{}, fail(NotFree, "%s is the network or broadcast address of %s: ask for another", req.Address, parent.Prefix)
	case parent.rangeOf(req.Address).IsValid():
		return record{}, fail(NotFree, "%s is in NetBox's IP range %s: ask for another, or give it a record with status reserved for %s", req.Address, parent.rangeOf(req.Address), p.scope())
	}
	r, err := p.create(ctx, parent, req.Address, req.Service)
	if errors.Is(err, errDuplicate) {
		return r, fail(NotFree, "%s already has a record in NetBox: ask for another address", req.Address)
	}
	return r, err
}
