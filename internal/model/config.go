// Package model reads every dialect of configuration into one validated model. Nothing below it
// knows which dialect a pool came from.
//
// Building is pure. A bad object hurts only itself: it yields Problems, and its last good version,
// if there is one, stays in force.
package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/model/marks"
)

// Options are the command-line settings that shape the model.
type Options struct {
	// Namespace is the install namespace.
	Namespace string `json:"namespace"`
	// ServeClassless serves Services without a loadBalancerClass.
	ServeClassless bool `json:"serveClassless"`
	// Cloud leaves classless Services to a cloud provider, unless they ask for a pool or hold a pool's address.
	Cloud bool `json:"cloud,omitempty"`
	// MetalLB concerns the objects of that dialect.
	MetalLB MetalLBOptions `json:"metallb,omitzero"`
}

// Objects is the raw configuration, in any order.
type Objects struct {
	ServiceGroups     []*purelbv2.ServiceGroup
	LBNodeAgents      []*purelbv2.LBNodeAgent
	BGPConfigurations []*bgpv1.BGPConfiguration
	MetalLB           MetalLBObjects
}

// Config is the model. It never changes once built.
type Config struct {
	Options Options
	// Objects is what the model was built from.
	Objects Objects
	// Pools are in force. Their names are unique and their ranges disjoint.
	Pools []*Pool
	// BGP is never nil.
	BGP *BGP
	// Problems lists what is wrong with, or has no effect in, the objects.
	Problems []Problem

	agents  []*Agent
	metalLB metalLB
	byName  map[string]*Pool
	// spans holds every pool's ranges in address order.
	spans []span
	// refused holds the readable ranges of the pools that are not in force as written.
	refused []*Pool
}

type span struct {
	*Range
	pool *Pool
}

// Build validates objects and joins them into one model.
func Build(objects Objects, opts Options) *Config {
	c := &Config{Options: opts, Objects: objects, byName: map[string]*Pool{}}
	var offers []poolOffer
	for _, sg := range objects.ServiceGroups {
		offers = append(offers, c.readServiceGroup(sg))
	}
	c.admit(append(offers, c.readMetalLB()...))
	c.readAgents(objects.LBNodeAgents)
	c.readBGP(objects.BGPConfigurations)
	c.readBGPPeers()
	c.settleMetalLB()
	return c
}

// poolOffer is one object's bid for a name and some ranges.
type poolOffer struct {
	// current is nil if the object has an error. lastGood is nil if no valid version is known.
	current, lastGood *Pool
}

func (o poolOffer) pool() *Pool { return cmp.Or(o.current, o.lastGood) }

// admit settles clashes of names and ranges: the install namespace wins, then the older object.
func (c *Config) admit(offers []poolOffer) {
	offers = slices.DeleteFunc(offers, func(o poolOffer) bool { return o.pool() == nil })
	outside := func(p *Pool) int {
		if p.Object.Namespace == c.Options.Namespace {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(offers, func(x, y poolOffer) int {
		a, b := x.pool(), y.pool()
		return cmp.Or(outside(a)-outside(b), a.Created.Compare(b.Created),
			strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Name, b.Name))
	})
	for _, o := range offers {
		if o.current != nil {
			clash := c.clash(o.current)
			if clash == nil {
				c.add(o.current)
				continue
			}
			c.Problems, c.refused = append(c.Problems, *clash), append(c.refused, o.current)
		}
		if o.lastGood != nil && c.clash(o.lastGood) == nil {
			o.lastGood.Stale = true
			c.add(o.lastGood)
		}
	}
}

func (c *Config) clash(p *Pool) *Problem {
	if other := c.byName[p.Name]; other != nil {
		return &Problem{
			Object: p.Object, Reason: ReasonConflict,
			Problem: base.Problem{
				Field:   "metadata.name",
				Message: fmt.Sprintf("the name %q is taken by %s", p.Name, Describe(other.Object)),
				Fix:     "rename or delete one of them",
			},
		}
	}
	for _, r := range p.Ranges {
		if other, found := c.overlapping(r); found {
			return new(overlap(p, r, other))
		}
	}
	return nil
}

func (c *Config) overlapping(r Range) (span, bool) {
	if i := c.spanAt(r.First); i < len(c.spans) && c.spans[i].Overlaps(r) {
		return c.spans[i], true
	}
	return span{}, false
}

func overlap(p *Pool, r Range, other span) Problem {
	return Problem{
		Object: p.Object, Reason: ReasonConflict,
		Problem: base.Problem{
			Field:   r.Field,
			Message: fmt.Sprintf("%s overlaps %s of %s", r, other.Range, Describe(other.pool.Object)),
			Fix:     "give each address to one pool only",
		},
	}
}

// noteRefused keeps the ranges that k could read, if its object has an error.
func (c *Config) noteRefused(k *checker) {
	if !k.ok() {
		c.refused = append(c.refused, &Pool{Object: k.object, Ranges: k.ranges})
	}
}

// HiddenOverlaps returns the overlaps that Problems leaves out, because their pools are already refused.
func (c *Config) HiddenOverlaps() []Problem {
	known := map[Problem]bool{}
	for _, p := range c.Problems {
		known[p] = true
	}
	var found []Problem
	all := &Config{spans: slices.Clone(c.spans)}
	for _, p := range c.refused {
		for _, r := range p.Ranges {
			if other, taken := all.overlapping(r); !taken {
				all.spans = slices.Insert(all.spans, all.spanAt(r.First), span{&r, p})
			} else if problem := overlap(p, r, other); other.pool.Object != p.Object && !known[problem] {
				found = append(found, problem)
			}
		}
	}
	return found
}

func (c *Config) add(p *Pool) {
	c.Pools = append(c.Pools, p)
	c.byName[p.Name] = p
	for i := range p.Ranges {
		r := &p.Ranges[i]
		c.spans = slices.Insert(c.spans, c.spanAt(r.First), span{r, p})
	}
}

// spanAt returns the index of the first span that ends at or after addr.
func (c *Config) spanAt(addr netip.Addr) int {
	return sort.Search(len(c.spans), func(i int) bool { return !c.spans[i].Last.Less(addr) })
}

// Pool returns the pool with this name, or nil.
func (c *Config) Pool(name string) *Pool { return c.byName[name] }

// Find returns the pool and range that contain addr, or nils. It knows nothing of NetBox's addresses.
func (c *Config) Find(addr netip.Addr) (*Pool, *Range) {
	if i := c.spanAt(addr); i < len(c.spans) && c.spans[i].Contains(addr) {
		return c.spans[i].pool, c.spans[i].Range
	}
	return nil, nil
}

// PoolOf returns the pool in force that an address of svc belongs to, or nil.
func (c *Config) PoolOf(svc *corev1.Service, addr netip.Addr) *Pool {
	return c.PoolAmong(svc.Annotations[marks.AnnotationAllocatedFrom], addr)
}

// PoolAmong returns the pool whose ranges contain addr, else the first NetBox pool in a list of names, else nil.
func (c *Config) PoolAmong(names string, addr netip.Addr) *Pool {
	if p, _ := c.Find(addr); p != nil {
		return p
	}
	for name := range strings.SplitSeq(names, ",") {
		if p := c.Pool(strings.TrimSpace(name)); p != nil && p.NetBox != nil {
			return p
		}
	}
	return nil
}

// ProblemsOf returns the problems of one object.
func (c *Config) ProblemsOf(object corev1.ObjectReference) []Problem {
	var found []Problem
	for _, p := range c.Problems {
		if p.Object == object {
			found = append(found, p)
		}
	}
	return found
}
