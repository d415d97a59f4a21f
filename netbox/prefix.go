package netbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"go4.org/netipx"

	"purelb/internal/base"
)

// prefix is what we read of a NetBox prefix object.
type prefix struct {
	ID     int64        `json:"id"`
	Prefix netip.Prefix `json:"prefix"`
	VRF    *vrf         `json:"vrf"`
	IsPool bool         `json:"is_pool"`
	// ranges are the IP ranges inside the prefix, such as a DHCP scope. Their addresses are spoken for,
	// although NetBox 4.3 and later list them as available.
	ranges []netipx.IPRange
}

// rangeOf returns the IP range that contains addr, or an invalid one.
func (x prefix) rangeOf(addr netip.Addr) netipx.IPRange {
	return base.Find(x.ranges, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

// suits reports whether a vacant address of the prefix would satisfy req.
func (x prefix) suits(req Request, addr netip.Addr) bool {
	return x.Prefix.Contains(addr) && !x.rangeOf(addr).IsValid() && req.fits(addr)
}

func (x prefix) availablePath() string {
	return fmt.Sprintf("%s%d/available-ips/", prefixesPath, x.ID)
}

// offers reports whether NetBox counts addr among the prefix's hosts.
func (x prefix) offers(addr netip.Addr) bool {
	return x.IsPool || !slices.Contains(base.Edges(x.Prefix), addr)
}

// covers reports whether addr is in a configured prefix, if there are any.
func (p *Pool) covers(addr netip.Addr) bool {
	return len(p.prefixes) == 0 || slices.ContainsFunc(p.prefixes, func(cidr netip.Prefix) bool { return cidr.Contains(addr) })
}

// findPrefix looks up cidr and its IP ranges.
func (p *Pool) findPrefix(ctx context.Context, cidr netip.Prefix) (prefix, error) {
	parent, err := p.lookUpPrefix(ctx, cidr)
	if err != nil {
		return prefix{}, err
	}
	type ipRange struct {
		Start netip.Prefix `json:"start_address"`
		End   netip.Prefix `json:"end_address"`
		VRF   *vrf         `json:"vrf"`
	}
	err = list(ctx, p.api, rangesPath, url.Values{"parent": {cidr.String()}}, func(r ipRange) bool {
		if r.VRF.id() == parent.VRF.id() {
			parent.ranges = append(parent.ranges, netipx.IPRangeFrom(r.Start.Addr(), r.End.Addr()))
		}
		return true
	})
	switch {
	case ReasonOf(err) != TokenRefused:
		return parent, err
	case p.api.skipsRanges:
		return parent, nil
	}
	return prefix{}, fail(TokenRefused, "the token must be able to view IP ranges, or a DHCP scope would look free: %v", err)
}

// lookUpPrefix prefers the global table if no VRF is configured.
func (p *Pool) lookUpPrefix(ctx context.Context, cidr netip.Prefix) (prefix, error) {
	var found []prefix
	err := list(ctx, p.api, prefixesPath, url.Values{"prefix": {cidr.String()}}, func(x prefix) bool {
		if x.Prefix == cidr && p.inVRF(x.VRF) {
			found = append(found, x)
		}
		return true
	})
	if err != nil {
		return prefix{}, err
	}
	if at := slices.IndexFunc(found, func(x prefix) bool { return x.VRF == nil }); at >= 0 {
		return found[at], nil
	}
	switch {
	case len(found) == 0 && p.vrf != "":
		return prefix{}, fail(UnknownPrefix, "NetBox shows no prefix %s in VRF %q: create it, or correct prefix or vrf", cidr, p.vrf)
	case len(found) == 0:
		return prefix{}, fail(UnknownPrefix, "NetBox shows no prefix %s: create it, or correct prefix", cidr)
	case slices.ContainsFunc(found, func(x prefix) bool { return x.VRF.ID != found[0].VRF.ID }):
		return prefix{}, fail(UnknownPrefix, "NetBox has prefix %s in several VRFs: set vrf to the name or route distinguisher of just one", cidr)
	}
	return found[0], nil
}

// vacancy is an address without a record.
type vacancy struct {
	parent *prefix
	addr   netip.Addr
	// lowest says that NetBox would choose this address too.
	lowest bool
}

// nextAvailable returns the lowest fitting vacancy of the first prefix that has one.
func (p *Pool) nextAvailable(ctx context.Context, req Request, prefixes []netip.Prefix) (vacancy, error) {
	var parents []prefix
	for _, cidr := range prefixes {
		parent, err := p.findPrefix(ctx, cidr)
		if err != nil {
			return vacancy{}, err
		}
		parents = append(parents, parent)
	}
	var fallback vacancy
	for _, parent := range parents {
		v, err := p.vacancyIn(ctx, parent, req)
		if err != nil || v.addr.IsValid() && !req.lastResort(v.addr) {
			return v, err
		}
		fallback = cmp.Or(fallback, v)
	}
	if !fallback.addr.IsValid() {
		return fallback, fail(PoolEmpty, "NetBox has no free %s in the prefixes %v, outside their IP ranges: use a larger prefix, or delete unused records", req.noun(), p.prefixes)
	}
	return fallback, nil
}

// vacancyIn returns the best fitting vacancy of one prefix, or zero. The listing has no offset, so it
// asks for a few, and for as many as NetBox gives only if none of those will do.
func (p *Pool) vacancyIn(ctx context.Context, parent prefix, req Request) (vacancy, error) {
	var fallback vacancy
	for _, limit := range []int{16, 1000} {
		var offered []record
		if err := p.api.get(ctx, parent.availablePath(), url.Values{"limit": {strconv.Itoa(limit)}}, &offered); err != nil {
			return vacancy{}, err
		}
		for i, r := range offered {
			v := vacancy{parent: &parent, addr: r.addr(), lowest: i == 0}
			if !parent.suits(req, v.addr) {
				continue
			}
			if !req.lastResort(v.addr) {
				return v, nil
			}
			fallback = cmp.Or(fallback, v)
		}
		if len(offered) < limit {
			return fallback, nil
		}
	}
	if fallback.addr.IsValid() || len(parent.ranges) == 0 {
		return fallback, nil
	}
	return p.vacancyPastRanges(ctx, parent, req)
}

// vacancyPastRanges works out a vacancy from the prefix's records, for when IP ranges fill NetBox's whole offer.
func (p *Pool) vacancyPastRanges(ctx context.Context, parent prefix, req Request) (vacancy, error) {
	var vacant netipx.IPSetBuilder
	vacant.AddPrefix(parent.Prefix)
	for _, r := range parent.ranges {
		vacant.RemoveRange(r)
	}
	err := p.scan(ctx, url.Values{"parent": {parent.Prefix.String()}}, func(r record) bool {
		if r.VRF.id() == parent.VRF.id() {
			vacant.Remove(r.addr())
		}
		return true
	})
	if err != nil {
		return vacancy{}, err
	}
	set, _ := vacant.IPSet() // The only error is for an empty range, which removes nothing.
	for _, r := range set.Ranges() {
		// Another pool's range may cover a stretch that is too long to walk.
		for addr, tries := r.From(), 0; r.Contains(addr) && tries < maxListed; addr, tries = addr.Next(), tries+1 {
			if parent.offers(addr) && req.fits(addr) {
				return vacancy{parent: &parent, addr: addr}, nil
			}
		}
	}
	return vacancy{}, nil
}

// claimAvailable creates a record for the next address of the prefixes.
func (p *Pool) claimAvailable(ctx context.Context, req Request) (record, error) {
	ofFamily := base.Filter(p.prefixes, func(cidr netip.Prefix) bool { return familyOf(cidr.Addr()) == req.Family })
	v, err := p.nextAvailable(ctx, req, ofFamily)
	if err != nil {
		return record{}, err
	}
	if !v.lowest {
		r, err := p.create(ctx, *v.parent, v.addr, req.Service)
		if errors.Is(err, errDuplicate) {
			err = errChanged
		}
		return r, err
	}
	// NetBox chooses under its lock, so this is safe even where it allows duplicates.
	r, err := p.post(ctx, v.parent.availablePath(), change{}, req.Service)
	switch {
	case answered(err, http.StatusConflict):
		return record{}, errChanged
	case err == nil && !v.parent.suits(req, r.addr()):
		return record{}, p.undo(ctx, r)
	}
	return r, err
}

var errDuplicate = errors.New("the address already has a record")

// create makes a record for addr, or returns errDuplicate.
func (p *Pool) create(ctx context.Context, parent prefix, addr netip.Addr, svc Service) (record, error) {
	r, err := p.post(ctx, addressesPath, change{Address: netip.PrefixFrom(addr, parent.Prefix.Bits()), VRF: parent.VRF.id()}, svc)
	if e, ok := errors.AsType[*poolError](err); ok && e.status == http.StatusBadRequest && e.field == "address" {
		return record{}, errDuplicate
	}
	if err != nil {
		return record{}, err
	}
	return r, p.yieldToOlder(ctx, r)
}

func (p *Pool) post(ctx context.Context, path string, c change, svc Service) (record, error) {
	c.Tenant, c.Status, c.Description = &tenant{Slug: p.tenant}, statusActive, p.newMarker(svc, originCreated)
	var r record
	if _, err := p.api.do(ctx, call{method: http.MethodPost, path: path, body: &c}, &r); err != nil {
		return record{}, err
	}
	if !c.shownBy(r) {
		return record{}, fail(Unreachable, "NetBox answered a new record without our description: check for a proxy that drops request bodies")
	}
	return r, nil
}

// yieldToOlder deletes r, which we created, if its address already had a
// record. A site can turn NetBox's own duplicate check off. IDs are given out
// under the write lock, so of two racing clusters exactly one yields.
func (p *Pool) yieldToOlder(ctx context.Context, r record) error {
	records, err := p.recordsAt(ctx, r.addr())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(records, func(other record) bool { return other.ID < r.ID && other.VRF.id() == r.VRF.id() }) {
		return p.undo(ctx, r)
	}
	return nil
}

// undo gives r back, and returns errChanged so that the claim starts again.
func (p *Pool) undo(ctx context.Context, r record) error {
	if err := p.giveBack(ctx, r); err != nil {
		return err
	}
	return errChanged
}
