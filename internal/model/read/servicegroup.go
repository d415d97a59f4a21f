package read

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/netbox"
)

// maxRanges bounds the ranges of one family in one object.
const maxRanges = 1024

func (c *builder) readServiceGroup(sg *purelbv2.ServiceGroup) model.Versions[model.Pool] {
	k := newChecker(kinds.ServiceGroups, sg)
	defer c.collect(k)
	read := func(k *checker, spec *purelbv2.ServiceGroupSpec) *model.Pool {
		return k.serviceGroup(sg, spec, c.Options)
	}
	return model.Versions[model.Pool]{Current: readValid(k, &sg.Spec, read), LastGood: readValid(k.quiet(), sg.Status.LastGoodSpec, read)}
}

func (k *checker) serviceGroup(sg *purelbv2.ServiceGroup, spec *purelbv2.ServiceGroupSpec, opts model.Options) *model.Pool {
	p := &model.Pool{
		Name: sg.Name, Object: k.object, Created: sg.CreationTimestamp.Time, Default: sg.Name == "default",
		Namespaces: spec.Namespaces, NamespaceDefault: spec.NamespaceDefault, EnforceNamespaces: spec.EnforceNamespaces,
		// As in PureLB, a routed address that turns out to be on a node's own subnet is announced there.
		Type: model.TypeRemote, Local: []model.LocalRule{{}}, Routes: []model.RouteRule{{}}, BySubnet: true,
	}
	k.autoAssign(p, sg.Annotations, opts)
	const names = "local, remote, netbox, dhcp and nodeAddresses"
	switch sources := base.Filter([]bool{spec.Local != nil, spec.Remote != nil, spec.Netbox != nil, spec.DHCP != nil, spec.NodeAddresses != nil}, func(set bool) bool { return set }); {
	case len(sources) == 0:
		k.fail("spec", "set one of "+names+" (external is not supported)", "it names no source of addresses")
	case len(sources) > 1:
		k.fail("spec", "make one ServiceGroup for each", "it has more than one of "+names)
	case spec.Local != nil:
		p.Type, p.Routes, p.BySubnet, p.SkipDAD = model.TypeLocal, nil, false, spec.Local.SkipIPv6DAD
		k.pools(p, "spec.local", &spec.Local.PoolsSpec)
	case spec.Remote != nil:
		k.pools(p, "spec.remote", spec.Remote)
	case spec.Netbox != nil && k.inNamespace(opts.Namespace, "a NetBox pool"):
		p.NetBox = k.netBox(spec.Netbox)
	case spec.DHCP != nil && k.inNamespace(opts.Namespace, "a DHCP pool"):
		k.dhcp(p, spec.DHCP)
	case spec.NodeAddresses != nil && k.inNamespace(opts.Namespace, "a nodeAddresses pool"):
		k.nodeAddresses(p, spec.NodeAddresses)
	}
	k.namespaces(spec, opts)
	return p
}

func (k *checker) autoAssign(p *model.Pool, annotations map[string]string, opts model.Options) {
	const field = "metadata.annotations." + marks.AnnotationAutoAssign
	switch value := annotations[marks.AnnotationAutoAssign]; {
	case value == "false":
		p.Default = false
	case value != "true": // marks.CheckAnnotations reports it.
	case k.object.Namespace != "" && k.object.Namespace != opts.Namespace:
		k.warn(field, "create the pool in "+safetext.Quote(opts.Namespace), "it has no effect outside the install namespace")
	default:
		p.Auto = true
	}
}

func (k *checker) namespaces(spec *purelbv2.ServiceGroupSpec, opts model.Options) {
	if len(spec.Namespaces) == 0 {
		if spec.NamespaceDefault {
			k.fail("spec.namespaceDefault", "list the namespaces in spec.namespaces", "it is true, but no namespace is listed")
		}
		if spec.EnforceNamespaces {
			k.fail("spec.enforceNamespaces", "list the namespaces in spec.namespaces", "it is true, but no namespace is listed")
		}
	}
	for field, ns := range entries("spec.namespaces", spec.Namespaces) {
		own := k.object.Namespace
		if len(validation.IsDNS1123Label(ns)) > 0 {
			k.fail(field, "write a namespace's exact name", "%s is not a namespace name", safetext.Quote(ns))
		} else if own != "" && own != opts.Namespace && own != ns {
			// Otherwise one tenant could redirect, or lock out, another's Services.
			k.report(model.ReasonOutOfScope, field, base.Errorf("create the pool in "+safetext.Quote(opts.Namespace),
				"a pool outside the install namespace may list only its own namespace, not %q", ns))
		}
	}
}

func (k *checker) pools(p *model.Pool, path string, spec *purelbv2.PoolsSpec) {
	p.MultiPool, p.Balance = spec.MultiPool, spec.BalancePools
	if p.MultiPool && p.Balance {
		k.fail(path+".balancePools", "turn one of them off", "it is true, and so is multiPool, which takes from every range")
	}
	if len(spec.V4Pools)+len(spec.V6Pools) == 0 && spec.V4Pool == nil && spec.V6Pool == nil {
		k.fail(path, "add a range to v4pools or v6pools", "the pool is empty")
	}
	k.familyPools(p, path+".v4pool", 32, spec.V4Pools, spec.V4Pool)
	k.familyPools(p, path+".v6pool", 128, spec.V6Pools, spec.V6Pool)
	k.checkDisjoint(p.Ranges)
	p.Ranges = slices.Clip(p.Ranges)
}

// familyPools reads the list of one family's ranges, such as v4pools, and then the single one, v4pool.
func (k *checker) familyPools(p *model.Pool, field string, familyBits int, list []purelbv2.AddressPool, single *purelbv2.AddressPool) {
	if !k.fits(field+"s", "split the pool", len(list), maxRanges) {
		return
	}
	for field, entry := range entries(field+"s", list) {
		k.addressPool(p, field, familyBits, entry)
	}
	if single != nil {
		k.addressPool(p, field, familyBits, *single)
	}
}

func (k *checker) addressPool(p *model.Pool, path string, familyBits int, entry purelbv2.AddressPool) {
	r, rangeErr := parseRange(entry.Pool, fromAddress)
	subnet, subnetErr := parseSubnet(entry.Subnet)
	rangeOK, subnetOK := k.check(path+".pool", rangeErr), k.check(path+".subnet", subnetErr)
	if rangeOK && r.First.BitLen() != familyBits {
		k.fail(path+".pool", "put IPv4 ranges in v4pools and IPv6 ranges in v6pools", "%s is an %s range", safetext.Quote(entry.Pool), model.FamilyOf(r.First))
		return
	}
	bits, err := parseAggregation(entry.Aggregation, familyBits)
	if p.Type == model.TypeRemote {
		k.check(path+".aggregation", err)
	} else if err != nil || (bits != 0 && bits != familyBits) {
		k.warn(path+".aggregation", "remove it, or use spec.remote for a routed pool", "%s has no effect on local addresses", safetext.Quote(entry.Aggregation.String()))
	}
	if !rangeOK || !subnetOK {
		return
	}
	if !subnet.Contains(r.First) || !subnet.Contains(r.Last) {
		k.fail(path+".pool", "shrink the pool or correct the subnet", "%s is not inside subnet %s (%s-%s)", r, subnet, subnet.Addr(), netipx.PrefixLastIP(subnet))
		return
	}
	r.Subnet, r.Bits, r.Field = subnet, cmp.Or(bits, subnet.Bits()), path+".pool"
	k.rangeLink(&r, p, path, entry)
	if p.Type == model.TypeRemote && r.Bits == 0 {
		k.fail(path+".aggregation", fmt.Sprintf(`write "/%d"`, familyBits), "with subnet %s it would advertise a default route", subnet)
	}
	p.Ranges = append(p.Ranges, r)
}

// rangeLink reads the interface and the gateway of a range that has its subnet.
func (k *checker) rangeLink(r *model.Range, p *model.Pool, path string, entry purelbv2.AddressPool) {
	switch {
	case entry.Interface == "" && entry.Gateway == "":
		return
	case entry.Interface == "" && p.Type == model.TypeLocal:
		k.fail(path+".gateway", "add interface, with the name of the link that the gateway is on", "it is set, but the range names no interface")
		return
	case p.Type != model.TypeLocal:
		k.fail(path, "remove them, or use spec.local", "interface and gateway are for local ranges, and this one is routed")
		return
	}
	k.check(path+".interface", checkLinkName(entry.Interface))
	r.Interface = entry.Interface
	if r.Subnet.Bits() < 8 {
		k.fail(path+".subnet", "write the subnet that the hosts on the link have", "%s is too wide for one link", r.Subnet)
	}
	if entry.Gateway == "" || !k.check(path+".gateway", base.CheckFilledIn(entry.Gateway)) {
		return
	}
	gateway, ok := base.ParseAddr(entry.Gateway)
	isEdge := gateway.Is4() && slices.Contains(base.Edges(r.Subnet), gateway) // The edge of an IPv6 subnet is its routers' address.
	switch {
	case !ok:
		k.fail(path+".gateway", "write one address, without a length", "%s is not an address", safetext.Quote(entry.Gateway))
	case r.First.Is6() && gateway.Is6() && gateway.IsLinkLocalUnicast(), r.Subnet.Contains(gateway) && !isEdge:
		r.Gateway = gateway
	default:
		k.fail(path+".gateway", "write the router's address on "+safetext.Quote(entry.Interface), "%s is no host's address in subnet %s", gateway, r.Subnet)
	}
}

func (k *checker) netBox(spec *purelbv2.NetboxSpec) *model.NetBox {
	n := &model.NetBox{URL: strings.TrimSpace(spec.URL), Tenant: strings.TrimSpace(spec.Tenant), VRF: strings.TrimSpace(spec.VRF), CABundle: spec.CABundle}
	// The URL is never quoted, since it may hold a password.
	if n.URL != "" && base.CheckFilledIn(n.URL) != nil {
		k.fail("spec.netbox.url", "put the real value in before applying the file", "it looks like an unsubstituted variable")
	} else if k.check("spec.netbox.tenant", base.CheckFilledIn(n.Tenant)) {
		for _, p := range (netbox.Config{URL: n.URL, Tenant: n.Tenant, CABundle: n.CABundle}).Problems() {
			k.fail("spec.netbox."+p.Field, p.Fix, "%s", p.Message)
		}
	}
	if n.VRF != "" {
		k.check("spec.netbox.vrf", base.CheckFilledIn(spec.VRF))
	}
	bits, err := parseAggregation(spec.Aggregation, 128)
	k.check("spec.netbox.aggregation", err)
	n.Bits, n.RecordMask = bits, spec.Aggregation != nil && strings.TrimSpace(spec.Aggregation.String()) == "default"
	if spec.Prefix != "" {
		for text := range strings.SplitSeq(spec.Prefix, ",") {
			prefix, err := parseSubnet(text)
			if !k.check("spec.netbox.prefix", err) {
				continue
			}
			if len(n.Prefixes) > 1 || (len(n.Prefixes) == 1 && n.Prefixes[0].Addr().Is4() == prefix.Addr().Is4()) {
				k.fail("spec.netbox.prefix", "give at most one of each family", "%s has two %s prefixes", safetext.Quote(spec.Prefix), model.FamilyOf(prefix.Addr()))
				break
			}
			n.Prefixes = append(n.Prefixes, prefix)
		}
	}
	if ref := spec.TokenSecretRef; ref != nil && k.check("spec.netbox.tokenSecretRef.name", base.CheckFilledIn(ref.Name)) {
		n.TokenSecret, n.TokenKey = ref.Name, cmp.Or(ref.Key, "user-token")
		k.check("spec.netbox.tokenSecretRef.name", checkSecretName(ref.Name, "the install namespace"))
	}
	return n
}

// dhcp makes p a pool of leased addresses, which are announced like local ones.
func (k *checker) dhcp(p *model.Pool, spec *purelbv2.DHCPSpec) {
	p.Type, p.Routes, p.BySubnet = model.TypeLocal, nil, false
	p.DHCP = &model.DHCP{Interface: spec.Interface, ClusterName: spec.ClusterName, UseNodeMAC: spec.UseNodeMAC}
	if spec.Interface != "" && k.check("spec.dhcp.interface", checkLinkName(spec.Interface)) {
		p.Local = []model.LocalRule{{Interfaces: []string{spec.Interface}}}
	}
	const field = "spec.dhcp.clusterName"
	if spec.ClusterName != "" && k.check(field, base.CheckFilledIn(spec.ClusterName)) && len(validation.IsDNS1123Subdomain(spec.ClusterName)) > 0 {
		k.fail(field, "write at most 253 small letters, digits, hyphens and dots", "%s is not a valid name", safetext.Quote(spec.ClusterName))
	}
}

// nodeAddresses makes p a pool of the nodes' own addresses, which nobody announces.
func (k *checker) nodeAddresses(p *model.Pool, spec *purelbv2.NodeAddressesSpec) {
	p.Type, p.Local, p.Routes, p.BySubnet = model.TypeNodes, nil, nil, false
	p.OnNodes = &model.OnNodes{Nodes: labels.Everything()}
	if spec.NodeSelector != nil {
		p.OnNodes.Nodes = k.selector("spec.nodeAddresses.nodeSelector", spec.NodeSelector)
	}
	for field, port := range boundedEntries(k, "spec.nodeAddresses.allowPorts", spec.AllowPorts) {
		p.OnNodes.AllowPorts = append(p.OnNodes.AllowPorts, uint16(k.inRange(field, int64(port), 1, 65535)))
	}
}
