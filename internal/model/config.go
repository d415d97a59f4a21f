// Package model holds the configuration as checked values: pools, node settings and BGP peers. Package
// read builds it from the API objects, so that users of the model need not know which dialect a pool
// came from. It does no I/O.
package model

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model/marks"
)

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
	// Agents are in order of precedence. AgentFor chooses among them.
	Agents []*Agent
	// Refused holds the readable ranges of the pools that are not in force as written.
	Refused []*Pool
	// MetalLBRecords lists every MetalLB object.
	MetalLBRecords []*MetalLBRecord
	// FormerPool returns the rules for an address of svc that no pool contains any more, or nil if its
	// dialect has none for that case.
	FormerPool func(svc *corev1.Service) *Pool

	byName map[string]*Pool
	// spans holds every pool's ranges in address order.
	spans []span
	// compiling guards the LocalInterface of Agents.
	compiling sync.Mutex
}

// span is a range, with its pool.
type span struct {
	*Range
	pool *Pool
}

// Versions holds what could be read of one object.
type Versions[T any] struct {
	// Current is nil if the object has an error. LastGood is nil if no valid version is known.
	Current, LastGood *T
}

// Best returns the newest valid version, or nil.
func (v Versions[T]) Best() *T { return cmp.Or(v.Current, v.LastGood) }

// Admit sets the pools in force. In a clash of names or ranges the install namespace wins, then the older object.
func (c *Config) Admit(candidates []Versions[Pool]) {
	c.byName = map[string]*Pool{}
	candidates = slices.DeleteFunc(candidates, func(o Versions[Pool]) bool { return o.Best() == nil })
	elsewhere := func(p *Pool) int {
		if p.Object.Namespace == c.Options.Namespace {
			return 0
		}
		return 1
	}
	base.Sort(candidates, func(x, y Versions[Pool]) int {
		a, b := x.Best(), y.Best()
		return cmp.Or(elsewhere(a)-elsewhere(b), a.Created.Compare(b.Created),
			strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Name, b.Name))
	})
	for _, o := range candidates {
		if o.Current != nil {
			clash := c.clash(o.Current)
			if clash == nil {
				c.add(o.Current)
				continue
			}
			c.Problems, c.Refused = append(c.Problems, *clash), append(c.Refused, o.Current)
		}
		if o.LastGood != nil && c.clash(o.LastGood) == nil {
			o.LastGood.Stale = true
			c.add(o.LastGood)
		}
	}
}

func (c *Config) clash(p *Pool) *Problem {
	if other := c.byName[p.Name]; other != nil {
		taken := base.Errorf("rename or delete one of them", "the name %q is taken by %s", p.Name, Describe(other.Object))
		return new(NewProblem(p.Object, ReasonConflict, "metadata.name", taken))
	}
	for _, r := range p.Ranges {
		if other := c.overlapping(r); other.pool != nil {
			return new(overlapProblem(p, r, other))
		}
	}
	return nil
}

// overlapping returns a span that shares an address with r, or zero.
func (c *Config) overlapping(r Range) span {
	if i := c.spanAt(r.First); i < len(c.spans) && c.spans[i].Overlaps(r) {
		return c.spans[i]
	}
	return span{}
}

func overlapProblem(p *Pool, r Range, other span) Problem {
	err := base.Errorf("give each address to one pool only", "%s overlaps %s of %s", r, other.Range, Describe(other.pool.Object))
	return NewProblem(p.Object, ReasonConflict, r.Field, err)
}

// HiddenOverlaps returns the overlaps that Problems leaves out, because their pools are already refused.
func (c *Config) HiddenOverlaps() []Problem {
	known := map[Problem]bool{}
	for _, p := range c.Problems {
		known[p] = true
	}
	var found []Problem
	all := &Config{spans: slices.Clone(c.spans)}
	for _, p := range c.Refused {
		for _, r := range p.Ranges {
			if other := all.overlapping(r); other.pool == nil {
				all.spans = slices.Insert(all.spans, all.spanAt(r.First), span{&r, p})
			} else if problem := overlapProblem(p, r, other); other.pool.Object != p.Object && !known[problem] {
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
	found := c.overlapping(Range{First: addr, Last: addr})
	return found.pool, found.Range
}

// PoolOf returns the pool in force that an address of svc belongs to, or nil.
func (c *Config) PoolOf(svc *corev1.Service, addr netip.Addr) *Pool {
	p := c.PoolAmong(svc.Annotations[marks.AnnotationAllocatedFrom], addr)
	if p != nil && p.DHCP != nil && !marks.Leased(svc, addr) {
		return nil // The group had ranges when it gave the address.
	}
	return p
}

// PoolAmong returns the pool whose ranges contain addr, else the first external pool in a list of names, else nil.
func (c *Config) PoolAmong(names string, addr netip.Addr) *Pool {
	if p, _ := c.Find(addr); p != nil {
		return p
	}
	for name := range strings.SplitSeq(names, ",") {
		if p := c.Pool(strings.TrimSpace(name)); p != nil && p.External() {
			return p
		}
	}
	return nil
}

// ProblemsOf returns the problems of one object.
func (c *Config) ProblemsOf(object corev1.ObjectReference) []Problem {
	return base.Filter(c.Problems, func(p Problem) bool { return p.Object == object })
}
