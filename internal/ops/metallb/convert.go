// Package metallb serves the commands that deal with a MetalLB install: it reads MetalLB's old ConfigMap,
// converts its objects to purelb's own, and finds what is left of it in a cluster.
package metallb

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/purelbv2"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/ops/convert"
)

// A Conversion is MetalLB's configuration in purelb's own objects.
type Conversion struct {
	// Objects are the ServiceGroups and, if there are peers, a BGPConfiguration.
	Objects []metav1.Object
	// Secrets hold passwords that the BGPConfiguration expects, under the same names, in the install namespace.
	Secrets []model.SecretKey
	// Lost lists what has no equivalent, beyond the warnings of the objects themselves, and
	// Guesses what the objects do not say.
	Lost, Guesses []model.Problem
}

// stayWithMetalLB is the remedy that every loss has.
const stayWithMetalLB = "if that matters, keep the MetalLB objects and run with --metallb"

type converter struct {
	Conversion
	cfg       *model.Config
	namespace string
	subnets   []netip.Prefix
	// routed holds the pools that became remote groups.
	routed []routedPool
	// reported keeps repeats out of Lost.
	reported map[model.Problem]bool
}

// Convert turns the MetalLB objects in force in cfg into objects for the install namespace.
// subnets are the nodes' own, and are complete for each family that has one.
func Convert(cfg *model.Config, namespace string, subnets []netip.Prefix) Conversion {
	c := &converter{cfg: cfg, namespace: namespace, subnets: subnets, reported: map[model.Problem]bool{}}
	for _, pool := range cfg.Pools {
		if pool.Object.APIVersion == mlb.APIVersion {
			c.Objects = append(c.Objects, c.group(pool))
		}
	}
	c.advertisements()
	c.bgp()
	return c.Conversion
}

func (c *converter) noteLoss(object corev1.ObjectReference, field, format string, args ...any) {
	p := model.Warningf(object, model.ReasonNoEffect, field, stayWithMetalLB, "no equivalent: "+format, args...)
	if !c.reported[p] {
		c.Lost, c.reported[p] = append(c.Lost, p), true
	}
}

func (c *converter) group(pool *model.Pool) *purelbv2.ServiceGroup {
	sg := convert.NewServiceGroup(c.namespace, c.groupName(pool))
	if auto := c.convertLimits(pool, &sg.Spec); auto != (sg.Name == "default") {
		sg.Annotations = map[string]string{marks.AnnotationAutoAssign: fmt.Sprint(auto)}
	}
	if c.staysLocal(pool) {
		spec := convert.Pools(c.ranges(pool), func(r model.Range) []purelbv2.AddressPool { return c.localEntries(pool, r) })
		sg.Spec.Local = &purelbv2.LocalSpec{PoolsSpec: spec}
	} else {
		routed := c.keepNarrowestRoutes(pool, sg.Name)
		spec := convert.Pools(c.ranges(pool), func(r model.Range) []purelbv2.AddressPool { return c.remoteEntries(routed, r) })
		sg.Spec.Remote = &spec
	}
	return sg
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// groupName makes a valid object name of a pool's name, which in a ConfigMap could be any text.
func (c *converter) groupName(pool *model.Pool) string {
	if len(validation.IsDNS1123Subdomain(pool.Name)) == 0 {
		return pool.Name
	}
	name := cmp.Or(strings.Trim(safetext.Clip(notInNames.ReplaceAllString(strings.ToLower(pool.Name), "-"), 200), "-."), "pool")
	for c.cfg.Pool(name) != nil || slices.ContainsFunc(c.Objects, func(o metav1.Object) bool { return o.GetName() == name }) {
		name += "-2"
	}
	c.Lost = append(c.Lost, model.Warningf(pool.Object, "", "metadata.name", "change the Services that name the pool",
		"%s cannot be an object's name, so the pool is named %q", safetext.Quote(pool.Name), name))
	return name
}

// convertLimits converts who may use the pool, and reports whether any Service that names no pool may.
// If a limit has no equivalent, only Services that name the group get its addresses, which is the safer side.
func (c *converter) convertLimits(pool *model.Pool, spec *purelbv2.ServiceGroupSpec) bool {
	i := slices.IndexFunc(c.cfg.Objects.MetalLB.IPAddressPools, func(o *mlb.IPAddressPool) bool {
		return o.Name == pool.Object.Name && kinds.IPAddressPools.Ref(o) == pool.Object
	})
	if i < 0 || pool.Limit == nil {
		return pool.Auto
	}
	const path, byName = "spec.serviceAllocation.", "only Services that name the pool get its addresses, and any Service may"
	limit := cmp.Or(c.cfg.Objects.MetalLB.IPAddressPools[i].Spec.ServiceAllocation, &mlb.ServiceAllocation{})
	if limit.Priority > 0 {
		c.noteLoss(pool.Object, path+"priority", "purelb's pools have no priority: \"default\" is tried first, then the others by age")
	}
	if len(limit.NamespaceSelectors) > 0 {
		c.noteLoss(pool.Object, path+"namespaceSelectors", "the namespaces are not chosen by label, so %s", byName)
	}
	if len(limit.ServiceSelectors) > 0 {
		c.noteLoss(pool.Object, path+"serviceSelectors", "Services are not chosen by label, so %s", byName)
	}
	if len(limit.Namespaces) > 0 && pool.Auto && len(limit.ServiceSelectors) == 0 {
		spec.Namespaces = limit.Namespaces
		c.noteLoss(pool.Object, path+"namespaces", "these namespaces get this pool and fall back on no other; other namespaces may name it, unless you add enforceNamespaces")
	} else if len(limit.Namespaces) > 0 {
		c.noteLoss(pool.Object, path+"namespaces", "the new pool is not limited to namespaces, so %s", byName)
	}
	return pool.Auto && pool.Limit.Namespaces == nil && len(pool.Limit.Services) == 0
}

// staysLocal reports whether a pool becomes a local group rather than a remote one. MetalLB's can be both.
func (c *converter) staysLocal(pool *model.Pool) bool {
	switch {
	case len(pool.Local) == 0 && len(pool.Routes) == 0:
		c.noteLoss(pool.Object, "metadata.name", "no advertisement covers the pool, but purelb announces every pool: it becomes a local one")
		return true
	case len(pool.Local) == 0 || len(pool.Routes) == 0:
		return len(pool.Routes) == 0
	case slices.ContainsFunc(pool.Ranges, func(r model.Range) bool { _, inside, known := c.subnetOf(r); return known && !inside }):
		c.noteLoss(pool.Object, "metadata.name", "purelb announces a pool one way: this one lies outside the nodes' subnets, so it keeps BGP and loses ARP and NDP")
		return false
	}
	c.noteLoss(pool.Object, "metadata.name", "purelb announces a pool one way: this one keeps ARP and NDP, and loses its BGP routes")
	return true
}

// subnetOf returns the node's subnet that r starts inside, or else a guess. known is false if no subnet of r's family is known.
func (c *converter) subnetOf(r model.Range) (subnet netip.Prefix, inside, known bool) {
	for _, s := range c.subnets {
		if s.Contains(r.First) {
			return s.Masked(), true, true
		}
		known = known || s.Addr().Is4() == r.First.Is4()
	}
	return r.GuessSubnet(), false, known
}

// ranges returns the addresses that MetalLB would hand out from the pool.
func (c *converter) ranges(pool *model.Pool) []model.Range {
	if !pool.SkipEdgeOctets {
		return pool.Ranges
	}
	if cut, ok := convert.WithoutEdgeOctets(pool.Ranges); ok {
		return cut
	}
	c.noteLoss(pool.Object, "spec.avoidBuggyIPs", "the pool cannot be written as %d ranges or fewer without .0 and .255, so those are handed out", convert.MaxRanges)
	return pool.Ranges
}

// localEntries cuts r where it leaves a node's subnet, since an entry has one subnet.
func (c *converter) localEntries(pool *model.Pool, r model.Range) []purelbv2.AddressPool {
	subnet, inside, known := c.subnetOf(r)
	switch {
	case inside && !subnet.Contains(r.Last):
		rest := r
		r.Last, rest.First = netipx.PrefixLastIP(subnet), netipx.PrefixLastIP(subnet).Next()
		return append(c.localEntries(pool, r), c.localEntries(pool, rest)...)
	case inside:
	case linkOf(pool) != "":
		c.Guesses = append(c.Guesses, model.Warningf(pool.Object, "", r.Field, "check it, and add a gateway if clients come through a router",
			"MetalLB's pools have no subnet, so %s is a guess at that of %s", subnet, linkOf(pool)))
	case known:
		c.noteLoss(pool.Object, r.Field, "%s is outside the nodes' subnets, where a local pool is not announced", r)
	default:
		c.Guesses = append(c.Guesses, model.Warningf(pool.Object, "", r.Field, "check it, or pass --node-subnet",
			"MetalLB's pools have no subnet, so %s is a guess; a local pool is announced only inside the nodes' subnets", subnet))
	}
	return []purelbv2.AddressPool{{Pool: r.String(), Subnet: subnet.String(), Interface: linkOf(pool)}}
}

// linkOf returns the one interface that all of a pool's advertisements name, or "".
func linkOf(pool *model.Pool) string {
	var names []string
	for _, rule := range pool.Local {
		if len(rule.Interfaces) == 0 {
			return ""
		}
		names = append(names, rule.Interfaces...)
	}
	if len(slices.Compact(names)) == 1 {
		return names[0]
	}
	return ""
}

func (c *converter) remoteEntries(pool routedPool, r model.Range) []purelbv2.AddressPool {
	if subnet, inside, _ := c.subnetOf(r); inside {
		c.noteLoss(pool.Object, r.Field, "%s is inside the nodes' subnet %s, where a remote pool is announced by ARP or NDP and not by BGP", r, subnet)
	}
	bits := pool.bits(r)
	return []purelbv2.AddressPool{{
		Pool: r.String(), Subnet: r.Enclosing(min(bits, r.UsualBits())).String(), Aggregation: new(intstr.FromString(fmt.Sprintf("/%d", bits))),
	}}
}

// advertisements lists the fields that a group cannot carry.
func (c *converter) advertisements() {
	coverage := func(object corev1.ObjectReference, s mlb.Coverage) {
		if len(s.NodeSelectors) > 0 {
			c.noteLoss(object, "spec.nodeSelectors", "any node may announce the new pool's addresses")
		}
		if len(s.ServiceSelectors) > 0 {
			c.noteLoss(object, "spec.serviceSelectors", "all of the new pool's Services are announced alike")
		}
	}
	for _, o := range c.cfg.Objects.MetalLB.L2Advertisements {
		object := kinds.L2Advertisements.Ref(o)
		coverage(object, o.Spec.Coverage)
		notCarried := func(pool *model.Pool) bool {
			return linkOf(pool) == "" && slices.ContainsFunc(pool.Local, func(rule model.LocalRule) bool { return slices.Equal(rule.Interfaces, o.Spec.Interfaces) })
		}
		if len(o.Spec.Interfaces) > 0 && slices.ContainsFunc(c.cfg.Pools, notCarried) {
			c.noteLoss(object, "spec.interfaces", "a range names one interface at most, so an address goes on the link that has its subnet; list links without a default route in the LBNodeAgent's interfaces")
		}
		if len(o.Spec.PreferredNodeSelectors) > 0 {
			c.noteLoss(object, "spec.preferredNodeSelectors", "the new pool prefers no node")
		}
	}
	for _, o := range c.cfg.Objects.MetalLB.BGPAdvertisements {
		coverage(kinds.BGPAdvertisements.Ref(o), o.Spec.Coverage)
	}
}
