package convert

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"purelb/crds/purelbv1"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/read"
	"purelb/internal/ops/manifest"
)

// entry is one range of a v1 group.
type entry struct {
	model.Range
	// aggregation is 0 for "default".
	aggregation int
}

func serviceGroup(d *manifest.Document, network func() *Network) *Result {
	group, r := begin[purelbv1.ServiceGroup](d)
	local, netbox := group.Spec.Local, group.Spec.Netbox
	if local == nil {
		if netbox != nil {
			r.slashAggregations(map[string]*intstr.IntOrString{"spec.netbox": netbox.Aggregation})
		}
		return r
	}
	if netbox != nil {
		r.Document = r.Document.Without("spec.netbox")
		r.note("spec.netbox", "it is left out, because v1 ignored it beside spec.local", "put it in a pool of its own if you want it")
	}
	pools := poolsOf(local)
	var entries []entry
	aggregations := map[string]*intstr.IntOrString{}
	for _, p := range pools {
		aggregations[p.path] = p.Aggregation
		// Validation reports the ranges that cannot be read.
		if parsed, err := read.ParsePool(p.Pool.Pool); err == nil {
			subnet, _ := netip.ParsePrefix(strings.TrimSpace(p.Subnet))
			parsed.Subnet, parsed.Field = subnet.Masked(), p.path+".pool"
			entries = append(entries, entry{parsed, prefixLength(p.Aggregation)})
		}
	}
	r.slashAggregations(aggregations)
	r.movePoolIntoList(local)
	if network != nil && len(entries) > 0 && r.routed(entries, network()) {
		r.rename("spec", "local", "remote")
	}
	return r
}

type writtenPool struct {
	purelbv1.Pool
	path string
}

func poolsOf(local *purelbv1.Local) []writtenPool {
	var pools []writtenPool
	add := func(name string, list []purelbv1.Pool, last *purelbv1.Pool) {
		for i, p := range list {
			pools = append(pools, writtenPool{p, fmt.Sprintf("spec.local.%ss[%d]", name, i)})
		}
		if last != nil {
			pools = append(pools, writtenPool{*last, "spec.local." + name})
		}
	}
	if local.Pool.Pool != "" {
		pools = append(pools, writtenPool{local.Pool, "spec.local"})
	}
	add("v4pool", local.V4Pools, local.V4Pool)
	add("v6pool", local.V6Pools, local.V6Pool)
	return pools
}

func prefixLength(aggregation *intstr.IntOrString) int {
	if aggregation == nil {
		return 0
	}
	bits, _ := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(aggregation.String()), "/"))
	return bits
}

// slashAggregations writes 32 as "/32", the only form that every v2 CRD and agent takes.
func (r *Result) slashAggregations(byPath map[string]*intstr.IntOrString) {
	texts := map[string]string{}
	for path, aggregation := range byPath {
		if bits := prefixLength(aggregation); bits > 0 && !strings.HasPrefix(aggregation.String(), "/") {
			texts[path+".aggregation"] = "/" + strconv.Itoa(bits)
		}
	}
	r.Document = r.Document.WithTexts(texts)
}

// movePoolIntoList moves a range written straight under spec.local, as the first PureLB had it, into the list of its family.
func (r *Result) movePoolIntoList(local *purelbv1.Local) {
	list, taken := "v4pools", len(local.V4Pools) > 0 || local.V4Pool != nil
	if strings.Contains(local.Pool.Pool, ":") {
		list, taken = "v6pools", len(local.V6Pools) > 0 || local.V6Pool != nil
	}
	switch {
	case local.Pool.Pool == "" && (local.Subnet != "" || prefixLength(local.Aggregation) != 0):
		r.note("spec.local", "subnet and aggregation are left out, because there is no pool beside them", "put them in each item of v4pools or v6pools")
	case local.Pool.Pool == "":
	case taken:
		r.fail("spec.local.pool", "v1 allows no other range of the same family beside this one", "make pool, subnet and aggregation an item of "+list)
	default:
		r.Document = r.Document.Gathered("spec.local", []string{"pool", "subnet", "aggregation"}, list)
		r.Moves = append(r.Moves, move{"spec.local", "spec.local." + list + "[0]"})
		return
	}
	r.Document = r.Document.Without("spec.local.pool", "spec.local.subnet", "spec.local.aggregation")
}

const giveSubnets = "to be sure, give each subnet of the nodes with --node-subnet"

// routed reports whether the group is remote, and refuses one that is both.
func (r *Result) routed(entries []entry, network *Network) bool {
	var known split
	var unknown []entry
	for _, e := range entries {
		if !network.classify(e, &known) {
			unknown = append(unknown, e)
		}
	}
	all, guess := known, ""
	for _, e := range unknown {
		// Most groups are all local or all remote, so a range follows the known ones, if there are any.
		if known.empty() {
			all.add(e.Range, e.aggregation != 0 && (e.aggregation != e.Subnet.Bits() || e.aggregation == e.First.BitLen()))
			guess = "from its aggregation"
		} else {
			all.add(e.Range, len(known.remote) > 0)
			guess = "from the pool's other ranges"
		}
	}
	if len(all.local) > 0 && len(all.remote) > 0 {
		r.refuseMixed(all, known.empty())
		return false
	}
	if len(unknown) > 0 {
		side := "local"
		if len(all.remote) > 0 {
			side = "remote"
		}
		r.note(unknown[0].Field, fmt.Sprintf("guessed %s that %s is %s, because the nodes' %s subnets are not known",
			guess, unknown[0].Range, side, model.FamilyOf(unknown[0].First)), giveSubnets)
	}
	return len(all.remote) > 0
}

func (r *Result) refuseMixed(s split, guessed bool) {
	message := "the pool mixes local and routed addresses, which one v2 pool cannot hold"
	fix := fmt.Sprintf("split it into a local pool with %s and a remote pool with %s", list(s.local), list(s.remote))
	if guessed {
		message += " (guessed from aggregation)"
		fix += "; " + giveSubnets
	}
	r.fail("spec.local", message, fix)
}

func list(ranges []model.Range) string {
	const most = 20
	texts := base.Map(ranges[:min(most, len(ranges))], model.Range.String)
	if len(ranges) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(ranges)-most))
	}
	return strings.Join(texts, ", ")
}
