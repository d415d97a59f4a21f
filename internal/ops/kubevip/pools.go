package kubevip

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
)

const (
	global   = "global"     // In a ConfigMap's key, it means every namespace.
	dhcpPool = "0.0.0.0/32" // In a ConfigMap's value, it means addresses from DHCP.
	maxKeys  = 1000         // It bounds the work on one ConfigMap.
)

// group is what becomes one ServiceGroup, and the field that it came from.
type group struct {
	name       string
	namespaces []string
	ranges     []model.Range
	// dhcp is set, in place of ranges, for a group of leased addresses.
	dhcp   bool
	source *manifest.Document
	field  string
}

func (c *converter) readPools(d *manifest.Document) {
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	if err := json.Unmarshal(d.JSON(), &configMap); err != nil || len(configMap.Data) > maxKeys {
		c.Fail(d, "data", fmt.Sprintf("it is not a mapping of at most %d texts", maxKeys), `write "key: value" lines, with true and numbers in quotes`)
		return
	}
	data := configMap.Data
	// The global keys come first, so that a namespace with the same addresses needs no group of its own.
	keys := slices.Sorted(maps.Keys(data))
	for _, key := range slices.Concat([]string{"cidr-global", "range-global"}, slices.DeleteFunc(keys, isGlobalPool)) {
		value, present := data[key]
		kind, scope, _ := strings.Cut(key, "-")
		field := "data." + key
		switch {
		case !present, key == "skip-end-ips-in-cidr":
		case kind == "range" && (data["cidr-"+scope] != "" || data["cidr-global"] != ""):
			c.note(d, field, "it is left out, because kube-vip ignored it: a cidr key wins over it", "add the range to a pool if you want it")
		case kind == "cidr" && slices.ContainsFunc(splitList(value), func(entry string) bool { return strings.TrimSpace(entry) == dhcpPool }):
			c.addGroup(&group{source: d, field: field, dhcp: true}, scope)
			if len(splitList(value)) > 1 {
				c.note(d, field, "only "+dhcpPool+" is converted, because a DHCP pool has no other addresses", "put the rest in a pool of their own")
			}
		case kind == "cidr" || kind == "range":
			c.addGroup(&group{source: d, field: field, ranges: c.parseRanges(d, field, value, IsOn(data["skip-end-ips-in-cidr"]))}, scope)
		case kind == "interface" && !slices.Contains(c.agent.Interfaces, value):
			c.agent.Interfaces = append(c.agent.Interfaces, value)
		case kind == "interface", strings.HasPrefix(key, "allow-share-") && !IsOn(value), key == "search-order" && value != "desc":
		case strings.HasPrefix(key, "allow-share-"):
			c.note(d, field, "no equivalent: new Services are not packed onto one address", "give them one address, or one purelb.io/allow-shared-ip")
		case key == "search-order":
			c.note(d, field, "no equivalent: new Services get the lowest free address", "name an address where it matters")
		default:
			c.note(d, field, "it is left out, because kube-vip has no such key", "check its spelling")
		}
	}
}

func isGlobalPool(key string) bool { return key == "cidr-global" || key == "range-global" }

// parseRanges returns exactly the addresses that kube-vip would hand out.
func (c *converter) parseRanges(d *manifest.Document, field, text string, skipEnds bool) (ranges []model.Range) {
	for _, entry := range splitList(text) {
		r, err := read.ParsePool(entry)
		if block, blockErr := netip.ParsePrefix(strings.TrimSpace(entry)); blockErr == nil {
			if block.Addr().IsUnspecified() && block.IsSingleIP() {
				c.note(d, field, "it is left out, because "+block.String()+" asks for DHCPv6", "give these Services a pool of free addresses")
				continue
			}
			r, err = model.Range{First: block.Masked().Addr(), Last: netipx.PrefixLastIP(block)}, nil
			if skipEnds && block.Addr().Is4() && block.Bits() < 31 {
				r.First, r.Last = r.First.Next(), r.Last.Prev()
			}
		}
		if err != nil {
			c.Fail(d, field, err.Error(), "separate several by commas")
			return nil
		}
		ranges = append(ranges, r)
	}
	if cut, ok := convert.WithoutEdgeOctets(ranges); ok {
		return cut
	}
	if len(ranges) > 0 {
		c.note(d, field, "the addresses that end in .0 and .255 cannot be left out of this pool, so they are handed out", "write the ranges that you want")
	}
	return ranges
}

func (c *converter) addGroup(g *group, scope string) {
	same := slices.IndexFunc(c.groups, func(other *group) bool { return other.dhcp == g.dhcp && slices.Equal(other.ranges, g.ranges) })
	switch {
	case len(g.ranges) == 0 && !g.dhcp, same >= 0 && c.groups[same].namespaces == nil:
	case same >= 0:
		c.groups[same].namespaces = append(c.groups[same].namespaces, scope)
	case scope == global:
		g.name, c.groups = "default", append(c.groups, g)
	default:
		g.name, g.namespaces, c.groups = "namespace-"+scope, []string{scope}, append(c.groups, g)
	}
}

// addNamedAddresses is needed because kube-vip announces any address that a Service names, and purelb only those in a group.
func (c *converter) addNamedAddresses(source *manifest.Document, services []*corev1.Service) {
	var named netipx.IPSetBuilder
	wantsDHCP := false
	for _, svc := range services {
		class := svc.Spec.LoadBalancerClass
		if svc.Spec.Type != corev1.ServiceTypeLoadBalancer || marks.Ignored(svc) || class != nil && *class != c.class {
			continue
		}
		for _, text := range splitList(cmp.Or(svc.Annotations["kube-vip.io/loadbalancerIPs"], svc.Spec.LoadBalancerIP)) {
			if addr, ok := base.ParseAddr(text); ok && !addr.IsUnspecified() {
				named.Add(addr)
			} else if addr == netip.IPv4Unspecified() {
				wantsDHCP = true
			}
		}
	}
	for _, g := range c.groups {
		for _, r := range g.ranges {
			named.RemoveRange(netipx.IPRangeFrom(r.First, r.Last))
		}
	}
	if wantsDHCP && !slices.ContainsFunc(c.groups, func(g *group) bool { return g.dhcp }) {
		c.groups = append(c.groups, &group{name: "dhcp", source: source, dhcp: true})
	}
	if ranges := convert.RangesOf(&named); len(ranges) > 0 {
		c.groups = append(c.groups, &group{name: "named-addresses", source: source, ranges: ranges})
	}
}

func (c *converter) serviceGroup(g *group) *purelbv2.ServiceGroup {
	pools := convert.Pools(g.ranges, func(r model.Range) []purelbv2.AddressPool {
		entry := purelbv2.AddressPool{Pool: r.String(), Subnet: c.subnetOf(g, r).String()}
		if c.routed {
			entry.Aggregation = new(intstr.FromString(fmt.Sprint("/", r.First.BitLen())))
		}
		return []purelbv2.AddressPool{entry}
	})
	sg := convert.NewServiceGroup(c.namespace, g.name)
	sg.Spec.Namespaces = g.namespaces
	switch {
	case g.dhcp:
		sg.Spec.DHCP = &purelbv2.DHCPSpec{}
	case c.routed:
		sg.Spec.Remote = &pools
	default:
		sg.Spec.Local = &purelbv2.LocalSpec{PoolsSpec: pools}
	}
	return sg
}

func (c *converter) subnetOf(g *group, r model.Range) netip.Prefix {
	for _, subnet := range c.subnets {
		if subnet.Contains(r.First) && subnet.Contains(r.Last) {
			return subnet.Masked()
		}
	}
	guess := r.GuessSubnet()
	if !c.routed {
		c.note(g.source, g.field, fmt.Sprintf("kube-vip's addresses have no subnet, so %s is a guess; a local pool is announced only inside the nodes' subnets", guess), "check it, or pass --node-subnet")
	}
	return guess
}
