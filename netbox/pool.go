// Package netbox takes addresses from a NetBox server and gives them back.
//
// A record that we hold carries a marker in its description, which names the
// cluster and the Service. The marker is the only state: a step that was cut
// short by a crash or a lost reply is found again through it, so every method
// may be retried. Each write is a compare-and-set against the record as it was
// read, so clusters can share a tenant. Apart from a free record that is
// claimed and a record of PureLB's that is adopted, only records with this
// cluster's marker are ever written.
//
// The package does not retry by itself, and knows nothing of Kubernetes.
package netbox

import (
	"context"
	"fmt"
	"net/netip"

	"purelb/internal/base"
)

// Pool is a source of addresses in one NetBox. It is not safe for concurrent
// use, but any number of Pools, of any clusters, may use the same records.
type Pool struct {
	api      *client
	tenant   string
	vrf      string
	prefixes []netip.Prefix
	cluster  string

	guards guardState
	// suspects maps each record that the last sweep found unused to its marker.
	suspects map[int64]string
}

// NewPool checks cfg and returns a Pool. It sends no request.
func NewPool(cfg Config) (*Pool, error) {
	if problems := cfg.Problems(); len(problems) > 0 {
		return nil, problems[0]
	}
	if err := CheckCluster(cfg.Cluster); err != nil {
		return nil, err
	}
	return &Pool{api: newClient(cfg), tenant: cfg.Tenant, vrf: cfg.VRF, cluster: cfg.Cluster, prefixes: base.Map(cfg.Prefixes, netip.Prefix.Masked)}, nil
}

// Close ends the Pool's idle connections.
func (p *Pool) Close() { p.api.http.CloseIdleConnections() }

// Unguarded reports whether the server was seen to ignore the conditions on
// our writes. Two clusters that share its tenant could then take one address.
func (p *Pool) Unguarded() bool { return p.guards == guardsIgnored }

// Check returns nil if the Pool could hand out an address for which usable is
// true, in either family. It changes nothing.
func (p *Pool) Check(ctx context.Context, usable func(netip.Addr) bool) error {
	req := Request{Usable: usable}
	if len(p.prefixes) == 0 {
		_, err := p.nextReserved(ctx, req, nil)
		return err
	}
	// The prefix listings do not take the tenant, so ask about it separately.
	probe := p.tenantFilter(0)
	probe.Set("limit", "1")
	if err := p.api.get(ctx, addressesPath, probe, &page[record]{}); err != nil {
		return err
	}
	_, err := p.nextAvailable(ctx, req, p.prefixes)
	return err
}

// inScope reports whether r is of the Pool's tenant and VRF.
func (p *Pool) inScope(r record) bool {
	return r.Tenant != nil && r.Tenant.Slug == p.tenant && p.inVRF(r.VRF)
}

// inVRF compares on our side. NetBox's own filter takes only a route
// distinguisher, and looking up a name would need one more permission.
func (p *Pool) inVRF(v *vrf) bool {
	return p.vrf == "" || v != nil && (v.Name == p.vrf || v.RD == p.vrf)
}

// scope describes the tenant and VRF in messages.
func (p *Pool) scope() string {
	if p.vrf == "" {
		return fmt.Sprintf("tenant %q", p.tenant)
	}
	return fmt.Sprintf("tenant %q in VRF %q", p.tenant, p.vrf)
}
