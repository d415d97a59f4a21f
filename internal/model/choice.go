package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
)

// Choices returns the pools that svc may take a new address from. Each tier is used up before the
// next. The error says why there is none, and what to do.
func (c *Config) Choices(svc *corev1.Service, req marks.Request) ([][]*Pool, error) {
	if req.DHCP && req.Pool == "" {
		return c.dhcpChoice(svc, req)
	}
	if req.Pool != "" {
		p := c.Pool(req.Pool)
		if p == nil {
			return nil, fmt.Errorf("%s: %w", req.PoolField, c.whyNoPool(req.Pool))
		}
		return [][]*Pool{{p}}, c.Permits(p, svc)
	}
	if p := c.NamespacePool(svc.Namespace); p != nil {
		return [][]*Pool{{p}}, nil
	}
	if enforcer := c.enforcer(svc.Namespace); enforcer != nil {
		return nil, fmt.Errorf("several pools list namespace %q, and %q enforces it: set namespaceDefault on one of them, or name one in %s",
			svc.Namespace, enforcer.Name, marks.AnnotationServiceGroup)
	}
	var limited, byDefault, open []*Pool
	for _, p := range c.Pools {
		switch {
		case !p.Default && !p.Auto, c.Permits(p, svc) != nil:
		case p.Default:
			byDefault = append(byDefault, p)
		case p.Limit != nil:
			limited = append(limited, p)
		default:
			open = append(open, p)
		}
	}
	rank := func(p *Pool) int { return cmp.Or(p.Limit.Priority, math.MaxInt32) }
	slices.SortStableFunc(limited, func(a, b *Pool) int { return cmp.Compare(rank(a), rank(b)) })
	tiers := slices.DeleteFunc([][]*Pool{limited, byDefault, open}, func(t []*Pool) bool { return len(t) == 0 })
	if len(tiers) > 0 {
		return tiers, nil
	}
	if p := c.Pool("default"); p != nil && p.Default {
		return nil, c.Permits(p, svc)
	}
	if c.Options.MetalLB.Watch || c.Pool("default") != nil {
		return nil, fmt.Errorf("the Service names no pool, and none that is in force is assigned to it automatically: "+
			"name one in %s or metallb.io/address-pool, or check the pools' autoAssign and serviceAllocation", marks.AnnotationServiceGroup)
	}
	return nil, fmt.Errorf("the Service names no pool in %s, and %w", marks.AnnotationServiceGroup, c.whyNoPool("default"))
}

// dhcpChoice picks a DHCP pool that permits svc: its namespace's, else the default one, else the first.
func (c *Config) dhcpChoice(svc *corev1.Service, req marks.Request) ([][]*Pool, error) {
	err := fmt.Errorf("%s asks for an address from DHCP, and no ServiceGroup gets its addresses that way: create one with `dhcp: {}` as its spec", req.AddressField)
	for _, p := range slices.Concat([]*Pool{c.NamespacePool(svc.Namespace), c.Pool("default")}, c.Pools) {
		if p == nil || p.DHCP == nil {
			continue
		}
		err = c.Permits(p, svc)
		if err == nil {
			return [][]*Pool{{p}}, nil
		}
	}
	return nil, err
}

// whyNoPool explains why no pool has this name.
func (c *Config) whyNoPool(name string) error {
	for _, p := range c.Problems {
		if !p.Warning && p.Object.Name == name && (p.Object.Kind == "ServiceGroup" || strings.HasSuffix(p.Object.Kind, "AddressPool")) {
			return fmt.Errorf("%s is not in force: %s", Describe(p.Object), p)
		}
	}
	names := base.Map(c.Pools, func(p *Pool) string { return p.Name })
	if len(names) == 0 {
		return fmt.Errorf("there is no pool named %s: create a ServiceGroup with that name", safetext.Quote(name))
	}
	slices.Sort(names)
	return fmt.Errorf("there is no pool named %s: create it, or name one of %s", safetext.Quote(name), strings.Join(names[:min(len(names), 10)], ", "))
}

// NamespacePool returns the pool that a namespace is bound to. It is nil if there is none, or no clear one.
func (c *Config) NamespacePool(namespace string) *Pool {
	listing := base.Filter(c.Pools, func(p *Pool) bool { return slices.Contains(p.Namespaces, namespace) })
	preferred := base.Filter(listing, func(p *Pool) bool { return p.NamespaceDefault })
	switch {
	case len(listing) == 1:
		return listing[0]
	case len(preferred) == 1:
		return preferred[0]
	}
	return nil
}

// enforcer returns a pool that keeps the namespace from using pools which do not list it, or nil.
func (c *Config) enforcer(namespace string) *Pool {
	return base.Find(c.Pools, func(p *Pool) bool { return p.EnforceNamespaces && slices.Contains(p.Namespaces, namespace) })
}

// Permits says why svc may not take a new address from p, or returns nil.
func (c *Config) Permits(p *Pool, svc *corev1.Service) error {
	if !slices.Contains(p.Namespaces, svc.Namespace) {
		if p.EnforceNamespaces {
			return fmt.Errorf("pool %q is kept for other namespaces: add %q to its spec.namespaces, or use another pool", p.Name, svc.Namespace)
		}
		if e := c.enforcer(svc.Namespace); e != nil {
			return fmt.Errorf("namespace %q may use only pools that list it, such as %q: use that, or add the namespace to spec.namespaces of %q", svc.Namespace, e.Name, p.Name)
		}
	}
	switch l := p.Limit; {
	case l == nil:
	case l.Namespaces != nil && !l.Namespaces[svc.Namespace]:
		return fmt.Errorf("pool %q does not allow namespace %q: change its spec.serviceAllocation, or use another pool", p.Name, svc.Namespace)
	case !l.Services.Match(svc.Labels):
		return fmt.Errorf("pool %q does not select this Service's labels: change its spec.serviceAllocation.serviceSelectors, or use another pool", p.Name)
	}
	return nil
}
