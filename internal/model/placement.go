package model

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// Placement says how one address of one Service is announced.
type Placement struct {
	// Pool is nil if the address has outlived its pool.
	Pool *Pool
	// Local holds the rules that select the Service. A node may hold the address if one selects it too.
	Local []LocalRule
	// Routes holds the routes that the nodes they select should advertise.
	Routes []Route
	// BySubnet makes a node follow Local if one of its subnets contains the address, and Routes if not.
	BySubnet bool
	SkipDAD  bool
	// NeedsEndpoint announces the address only while the Service has a usable endpoint somewhere.
	NeedsEndpoint bool
}

// Route is a RouteRule applied to one address.
type Route struct {
	RouteRule
	// Prefix is the address with the route's length. Masked, it is what peers hear.
	Prefix netip.Prefix
}

// Placement returns how addr, one of Announced(svc), is announced. An address that has outlived its
// pool is announced as the Service's annotations record.
func (c *Config) Placement(svc *corev1.Service, addr netip.Addr) Placement {
	pool := c.PoolOf(svc, addr)
	how := Placement{Pool: pool}
	if pool == nil {
		pool = cmp.Or(c.FormerPool(svc), poolFromMarks(svc))
	}
	how.BySubnet, how.SkipDAD, how.NeedsEndpoint = pool.BySubnet, pool.SkipDAD, pool.NeedsEndpoint
	for _, rule := range pool.Local {
		if rule.Services.Match(svc.Labels) {
			if i := slices.IndexFunc(pool.Ranges, func(r Range) bool { return r.Interface != "" && r.Contains(addr) }); i >= 0 {
				rule.Interfaces = []string{pool.Ranges[i].Interface}
			}
			how.Local = append(how.Local, rule)
		}
	}
	for _, rule := range pool.Routes {
		if rule.Services.Match(svc.Labels) {
			bits := rule.Bits6
			if addr.Is4() {
				bits = rule.Bits4
			}
			how.Routes = append(how.Routes, Route{rule, netip.PrefixFrom(addr, c.routeBits(svc, pool, addr, bits))})
		}
	}
	return how
}

// routeBits returns the length of a route to addr. ruleBits is what the route's rule asks for, or 0.
func (c *Config) routeBits(svc *corev1.Service, pool *Pool, addr netip.Addr, ruleBits int) int {
	if _, r := c.Find(addr); r != nil {
		return cmp.Or(ruleBits, r.Bits, addr.BitLen())
	}
	// Only annotations name the pool of any other address, so its route is never wider than the controller has recorded.
	saved, confirmed := marks.RouteBits(svc, addr)
	switch {
	case confirmed:
		return max(ruleBits, saved)
	case pool.NetBox != nil:
		return pool.NetBox.RouteBits(addr, saved)
	}
	return cmp.Or(ruleBits, saved)
}

// poolFromMarks stands in for the pool that an address has outlived.
func poolFromMarks(svc *corev1.Service) *Pool {
	p := &Pool{Local: []LocalRule{{}}, SkipDAD: svc.Annotations[marks.AnnotationSkipDAD] == "true"}
	if svc.Annotations[marks.AnnotationPoolType] != TypeLocal {
		p.Routes, p.BySubnet = []RouteRule{{}}, true
	}
	return p
}
