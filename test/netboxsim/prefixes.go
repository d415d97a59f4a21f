package netboxsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
)

type tenant struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	Slug string `json:"slug"`
}

type vrf struct {
	ID   int64   `json:"id"`
	Name string  `json:"name"`
	RD   *string `json:"rd"`
}

type prefix struct {
	ID     int64        `json:"id"`
	Prefix netip.Prefix `json:"prefix"`
	VRF    *vrf         `json:"vrf"`
	IsPool bool         `json:"is_pool"`
}

type ipRange struct {
	Start netip.Prefix `json:"start_address"`
	End   netip.Prefix `json:"end_address"`
	VRF   *vrf         `json:"vrf"`
}

// AddRange creates an IP range without mark_populated, such as a DHCP scope. Its ends have masks.
func (s *Server) AddRange(start, end string, vrfID int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ranges = append(s.ranges, ipRange{netip.MustParsePrefix(start), netip.MustParsePrefix(end), s.vrfByID(vrfID)})
}

func (s *Server) listRanges(req Request, host string) reply {
	if s.settings.HideRanges {
		return detail(http.StatusForbidden, "You do not have permission to perform this action.")
	}
	parent, err := netip.ParsePrefix(req.Query.Get("parent"))
	found := slices.DeleteFunc(slices.Clone(s.ranges), func(r ipRange) bool {
		return err == nil && !s.settings.IgnoreFilters && (!parent.Contains(r.Start.Addr()) || !parent.Contains(r.End.Addr()))
	})
	return s.page(req, host, len(found), func(i int) any { return found[i] })
}

// AddTenant creates a tenant, unless it exists.
func (s *Server) AddTenant(slug string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slug != "" && s.tenantBySlug(slug) == nil {
		s.tenants = append(s.tenants, tenant{ID: s.newID(), Name: "Tenant " + slug, Slug: slug})
	}
}

// AddVRF creates a VRF and returns its ID.
func (s *Server) AddVRF(name, rd string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vrfs = append(s.vrfs, vrf{ID: s.newID(), Name: name, RD: &rd})
	return s.lastID
}

// AddPrefix creates a prefix in a VRF, or in the global table for 0.
func (s *Server) AddPrefix(cidr string, vrfID int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prefixes = append(s.prefixes, prefix{ID: s.newID(), Prefix: netip.MustParsePrefix(cidr), VRF: s.vrfByID(vrfID)})
}

func find[T any](items []T, match func(T) bool) *T {
	if at := slices.IndexFunc(items, match); at >= 0 {
		return new(items[at])
	}
	return nil
}

func (s *Server) tenantBySlug(slug string) *tenant {
	return find(s.tenants, func(t tenant) bool { return t.Slug == slug })
}

func (s *Server) vrfByID(id int64) *vrf {
	return find(s.vrfs, func(v vrf) bool { return v.ID == id })
}

// serveSetup creates and deletes tenants, VRFs and prefixes, so that a contract
// test can set up the simulator just as it does a real server.
func (s *Server) serveSetup(req Request, kind, id string) reply {
	if req.Method == http.MethodDelete {
		n, _ := strconv.ParseInt(id, 10, 64)
		s.tenants = slices.DeleteFunc(s.tenants, func(t tenant) bool { return t.ID == n })
		s.vrfs = slices.DeleteFunc(s.vrfs, func(v vrf) bool { return v.ID == n })
		s.prefixes = slices.DeleteFunc(s.prefixes, func(p prefix) bool { return p.ID == n })
		return reply{status: http.StatusNoContent}
	}
	var body struct {
		Name   string       `json:"name"`
		Slug   string       `json:"slug"`
		RD     *string      `json:"rd"`
		Prefix netip.Prefix `json:"prefix"`
		VRF    int64        `json:"vrf"`
		IsPool bool         `json:"is_pool"`
	}
	if req.Method != http.MethodPost || json.Unmarshal(req.Body, &body) != nil {
		return s.notFound()
	}
	switch kind {
	case "tenancy/tenants":
		s.tenants = append(s.tenants, tenant{ID: s.newID(), Name: body.Name, Slug: body.Slug})
	case "ipam/vrfs":
		s.vrfs = append(s.vrfs, vrf{ID: s.newID(), Name: body.Name, RD: body.RD})
	case "ipam/prefixes":
		s.prefixes = append(s.prefixes, prefix{ID: s.newID(), Prefix: body.Prefix, VRF: s.vrfByID(body.VRF), IsPool: body.IsPool})
	default:
		return s.notFound()
	}
	return reply{status: http.StatusCreated, body: map[string]int64{"id": s.lastID}}
}

func (s *Server) listPrefixes(req Request, host string) reply {
	want := req.Query.Get("prefix")
	found := slices.DeleteFunc(slices.Clone(s.prefixes), func(p prefix) bool {
		return want != "" && !s.settings.IgnoreFilters && p.Prefix.String() != want
	})
	return s.page(req, host, len(found), func(i int) any { return found[i] })
}

func (s *Server) serveAvailable(req Request, id string) reply {
	n, _ := strconv.ParseInt(id, 10, 64)
	parent := find(s.prefixes, func(p prefix) bool { return p.ID == n })
	if parent == nil {
		return s.notFound()
	}
	free := s.available(*parent, s.limit(req.Query))
	if req.Method == http.MethodGet {
		type vacancy struct {
			Family  int          `json:"family"`
			Address netip.Prefix `json:"address"`
			VRF     *vrf         `json:"vrf"`
		}
		body := []vacancy{}
		for _, r := range free {
			body = append(body, vacancy{r.family(), r.Address, parent.VRF})
		}
		return reply{status: http.StatusOK, body: body}
	}
	if len(free) == 0 {
		return detail(http.StatusConflict, "Insufficient resources are available to satisfy the request")
	}
	answer := s.save(free[0], req, http.StatusCreated)
	answer.etag = ""
	return answer
}

// available returns new records for the lowest addresses that have none.
func (s *Server) available(p prefix, limit int) []*Record {
	var vrfID int64
	if p.VRF != nil {
		vrfID = p.VRF.ID
	}
	first := p.Prefix.Addr()
	whole := p.IsPool || p.Prefix.Bits() >= first.BitLen()-1
	var free []*Record
	for a := first; p.Prefix.Contains(a) && len(free) < limit; a = a.Next() {
		edge := a == first || a.Is4() && !p.Prefix.Contains(a.Next())
		skipped := s.settings.Version < V43 && slices.ContainsFunc(s.ranges, func(r ipRange) bool {
			return cmp.Or(r.VRF, &vrf{}).ID == vrfID && !a.Less(r.Start.Addr()) && !r.End.Addr().Less(a)
		})
		if (whole || !edge) && !skipped && !s.hasRecord(a, vrfID, 0) {
			free = append(free, &Record{Address: netip.PrefixFrom(a, p.Prefix.Bits()), VRF: vrfID, Status: "active"})
		}
	}
	return free
}
