package cli

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model"
	"purelb/internal/ops/overview"
	"purelb/internal/ops/validate"
)

// This file adds the JSON keys of PureLB's kubectl plugin to our reports, wherever ours do not use the name,
// so that scripts written for that plugin keep working.

type summary struct {
	Summary string `json:"summary"`
}

type statusJSON struct {
	overview.Status
	Services struct {
		overview.Count
		summary
	} `json:"services"`
	Overall    string   `json:"overall"`
	Warnings   []string `json:"warnings"`
	Components struct {
		Allocator string `json:"allocator"`
		Agent     string `json:"lbnodeagent"`
		GoBGP     string `json:"k8gobgp"`
	} `json:"components"`
	Election summary `json:"election"`
	BGP      summary `json:"bgp"`
}

func statusForScripts(s overview.Status) statusJSON {
	out := statusJSON{Status: s, Overall: "OK", Warnings: []string{}}
	for _, p := range s.Problems {
		out.Overall, out.Warnings = "WARNING", append(out.Warnings, p.Message)
	}
	out.Components.Allocator = "controller on " + cmp.Or(s.Controller.Leader, "no host")
	out.Components.Agent, out.Components.GoBGP = s.Agents.String()+" agents", "built in"
	out.Services.Count, out.Services.Summary = s.Services, s.Services.String()+" OK"
	out.Election.Summary, out.BGP.Summary = s.Agents.String()+" nodes healthy", s.Sessions.String()+" sessions established"
	return out
}

type checkJSON struct {
	validate.Check
	Status validate.Level `json:"status"`
}

type poolsJSON struct {
	overview.Pools
	Groups          []*groupJSON `json:"serviceGroups"`
	TotalIPv4       *big.Int     `json:"totalIPv4"`
	UsedIPv4        int          `json:"usedIPv4"`
	TotalIPv6       *big.Int     `json:"totalIPv6"`
	UsedIPv6        int          `json:"usedIPv6"`
	NetBoxPools     int          `json:"netboxPools"`
	NetBoxAllocated int          `json:"netboxAllocated"`
}

type groupJSON struct {
	Name         string      `json:"name"`
	Type         string      `json:"type"`
	Allocated    int         `json:"allocated"`
	NetBoxURL    string      `json:"netboxURL,omitempty"`
	NetBoxTenant string      `json:"netboxTenant,omitempty"`
	Ranges       []rangeJSON `json:"ranges"`
}

type rangeJSON struct {
	overview.Range
	Text        string  `json:"pool"`
	UtilPercent float64 `json:"utilPercent"`
}

func poolsForScripts(v view, pools overview.Pools) poolsJSON {
	out := poolsJSON{Pools: pools, Groups: []*groupJSON{}, TotalIPv4: new(big.Int), TotalIPv6: new(big.Int)}
	group := &groupJSON{}
	for _, r := range pools.Ranges {
		if group.Name != r.Pool {
			group = &groupJSON{Name: r.Pool, Type: r.Type, Ranges: []rangeJSON{}}
			out.Groups = append(out.Groups, group)
		}
		group.Allocated += r.Used
		if netBox := v.Config.Pool(r.Pool).NetBox; netBox != nil {
			group.NetBoxURL, group.NetBoxTenant = netBox.URL, netBox.Tenant
			out.NetBoxPools, out.NetBoxAllocated = out.NetBoxPools+1, out.NetBoxAllocated+r.Used
		}
		if r.Size == nil {
			continue
		}
		group.Ranges = append(group.Ranges, rangeJSON{r, r.Range, r.Percent()})
		total, used := out.TotalIPv4, &out.UsedIPv4
		if r.Family == corev1.IPv6Protocol {
			total, used = out.TotalIPv6, &out.UsedIPv6
		}
		total.Add(total, r.Size)
		*used += r.Used
	}
	return out
}

type serviceJSON struct {
	overview.Service
	IP         string `json:"ip"`
	PoolType   string `json:"poolType"`
	Announcing string `json:"announcing"`
}

func servicesForScripts(services []overview.Service) []serviceJSON {
	out := []serviceJSON{}
	for _, svc := range services {
		out = append(out, serviceJSON{svc, joined(ipsOf(svc)), svc.Type, joined(svc.Nodes())})
	}
	return out
}

type electionJSON struct {
	overview.Election
	Nodes     []nodeJSON      `json:"nodes"`
	Coverage  []coverageJSON  `json:"subnetCoverage"`
	Uncovered []uncoveredJSON `json:"uncoveredRanges"`
}

type nodeJSON struct {
	overview.Node
	Renewed string `json:"renewedAgo"`
	Expires string `json:"expiresIn"`
}

type coverageJSON struct {
	overview.Subnet
	Pools []string `json:"pools"`
}

type uncoveredJSON struct {
	Group  string       `json:"serviceGroup"`
	Pool   string       `json:"pool"`
	Subnet netip.Prefix `json:"subnet"`
}

func electionForScripts(v view, e overview.Election) electionJSON {
	out := electionJSON{e, []nodeJSON{}, []coverageJSON{}, []uncoveredJSON{}}
	for _, n := range e.Nodes {
		out.Nodes = append(out.Nodes, nodeJSON{n, fmt.Sprint(n.RenewedAgo, "s"), fmt.Sprint(n.ExpiresIn, "s")})
	}
	for _, subnet := range e.Subnets {
		coverage := coverageJSON{subnet, []string{}}
		for _, pool := range v.Config.Pools {
			if slices.ContainsFunc(pool.Ranges, func(r model.Range) bool { return subnet.Prefix.Contains(r.First) }) {
				coverage.Pools = append(coverage.Pools, pool.Name)
			}
		}
		out.Coverage = append(out.Coverage, coverage)
	}
	for _, pool := range v.Config.Pools {
		for _, r := range v.UncoveredRanges(pool) {
			out.Uncovered = append(out.Uncovered, uncoveredJSON{pool.Name, r.String(), r.Subnet})
		}
	}
	return out
}

type inspectionJSON struct {
	*overview.Inspection
	Key           string             `json:"service"`
	Families      []corev1.IPFamily  `json:"ipFamilies"`
	Allocations   []allocationJSON   `json:"allocations"`
	Elections     []candidatesJSON   `json:"elections"`
	Announcements []announcementJSON `json:"announcements"`
	Sharing       sharingJSON        `json:"sharing,omitzero"`
	Diagnosis     diagnosisJSON      `json:"diagnosis,omitzero"`
}

type allocationJSON struct {
	IP       netip.Addr   `json:"ip"`
	Pool     string       `json:"pool"`
	PoolType string       `json:"poolType"`
	Range    string       `json:"range,omitempty"`
	Subnet   netip.Prefix `json:"subnet,omitzero"`
}

type candidatesJSON struct {
	IP         netip.Addr   `json:"ip"`
	Candidates []string     `json:"candidates"`
	Subnet     netip.Prefix `json:"subnet,omitzero"`
	// Winner is the holder, since a healthy holder keeps its address whatever its rank.
	Winner  string `json:"winner"`
	Matches bool   `json:"matchesAnnouncer"`
}

type announcementJSON struct {
	IP           netip.Addr `json:"ip"`
	Node         string     `json:"node"`
	Interface    string     `json:"interface,omitempty"`
	LeaseHealthy bool       `json:"leaseHealthy"`
	Renewed      string     `json:"renewedAgo"`
}

type sharingJSON struct {
	Key       string   `json:"key"`
	CoTenants []string `json:"coTenants"`
}

type diagnosisJSON struct {
	Reason  string `json:"reason"`
	Details string `json:"details"`
}

func inspectionForScripts(v view, in *overview.Inspection) inspectionJSON {
	out := inspectionJSON{Inspection: in, Key: in.Namespace + "/" + in.Name, Sharing: sharingJSON{in.SharingKey, in.Sharers()}}
	for _, a := range in.Addresses {
		allocation := allocationJSON{IP: a.IP, Pool: in.Pool, PoolType: in.Type}
		if pool, r := v.Config.Find(a.IP); pool != nil {
			allocation.Range, allocation.Subnet = r.String(), r.Subnet
		}
		out.Families, out.Allocations = append(out.Families, model.FamilyOf(a.IP)), append(out.Allocations, allocation)
		if a.Local {
			out.Elections = append(out.Elections, candidatesJSON{a.IP, a.Candidates, allocation.Subnet, a.Holder, a.Holder != ""})
		}
		for _, m := range v.Members {
			if m.Node == a.Holder || slices.Contains(a.RoutedBy, m.Node) {
				out.Announcements = append(out.Announcements, announcementJSON{a.IP, m.Node, a.Interface, m.Live, fmt.Sprint(int(m.Age.Seconds()), "s")})
			}
		}
	}
	if len(in.Problems) > 0 {
		out.Diagnosis = diagnosisJSON{in.Problems[0].Code, in.Problems[0].String()}
	}
	return out
}
