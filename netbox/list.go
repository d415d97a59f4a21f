package netbox

import (
	"context"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"purelb/internal/base"
)

const (
	addressesPath = "ipam/ip-addresses/"
	prefixesPath  = "ipam/prefixes/"
	rangesPath    = "ipam/ip-ranges/"

	pageSize = 250
	// maxListed ends a listing that would otherwise go on for ever.
	maxListed = 50_000
)

type page[T any] struct {
	// Next only says that there is more. Its host may not be NetBox's.
	Next    *string `json:"next"`
	Results *[]T    `json:"results"`
}

// list calls visit for each result until it returns false. NetBox ignores a
// filter that it does not know, so visit must check what it gets.
func list[T any](ctx context.Context, c *client, path string, filter url.Values, visit func(T) bool) error {
	query := maps.Clone(filter)
	query.Set("limit", strconv.Itoa(pageSize))
	for offset := 0; offset < maxListed; {
		query.Set("offset", strconv.Itoa(offset))
		var pg page[T]
		if err := c.get(ctx, path, query, &pg); err != nil {
			return err
		}
		if pg.Results == nil {
			return fail(Unreachable, "GET %s%s: the reply is not a NetBox list: check url", c.base.String(), path)
		}
		for _, result := range *pg.Results {
			if !visit(result) {
				return nil
			}
		}
		if pg.Next == nil || len(*pg.Results) == 0 {
			return nil
		}
		offset += len(*pg.Results)
	}
	return fail(Rejected, "GET %s%s: more than %d results: use a tenant with fewer records", c.base.String(), path, maxListed)
}

// scan is list for IP address records.
func (p *Pool) scan(ctx context.Context, filter url.Values, visit func(record) bool) error {
	filter.Set("fields", recordFields)
	return list(ctx, p.api, addressesPath, filter, func(r record) bool {
		return !r.Address.IsValid() || visit(r)
	})
}

// collect returns the records that match, oldest first. Pages are no
// snapshot, so it drops repeats.
func (p *Pool) collect(ctx context.Context, filter url.Values, match func(record) bool) ([]record, error) {
	byID := map[int64]record{}
	err := p.scan(ctx, filter, func(r record) bool {
		if match(r) {
			byID[r.ID] = r
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return base.Map(slices.Sorted(maps.Keys(byID)), func(id int64) record { return byID[id] }), nil
}

// recordsAt returns every record of addr, in any tenant and VRF.
func (p *Pool) recordsAt(ctx context.Context, addr netip.Addr) ([]record, error) {
	return p.collect(ctx, url.Values{"address": {addr.String()}}, func(r record) bool { return r.addr() == addr })
}

// marked returns the records that match filter and have this cluster's marker:
// those of one Service, or of all if uid is empty.
func (p *Pool) marked(ctx context.Context, filter url.Values, uid string) ([]record, error) {
	start := "lb/" + p.cluster + "/"
	if uid != "" {
		start += uid + "/"
	}
	filter.Set("description__isw", start)
	return p.collect(ctx, filter, func(r record) bool { return p.ours(r) && (uid == "" || r.marker().service == uid) })
}

// tenantFilter selects the tenant's records of one family, or of both for 0.
func (p *Pool) tenantFilter(family int) url.Values {
	filter := url.Values{"tenant": {p.tenant}}
	if family != 0 {
		filter.Set("family", strconv.Itoa(family))
	}
	return filter
}
