package overview

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
)

// DHCPLease is a lease that a Service has or waits for.
type DHCPLease struct {
	// MAC is derived from Identity. The client identifier is 01 and the MAC.
	Identity string `json:"identity"`
	MAC      string `json:"mac"`
	Hostname string `json:"hostname,omitempty"`
	// The rest is absent until a server has answered.
	Address netip.Addr `json:"address,omitzero"`
	Server  netip.Addr `json:"server,omitzero"`
	Expires time.Time  `json:"expires,omitzero"`
}

// checkDHCP adds a Service's leases, and what is wrong with them.
func (s *Snapshot) checkDHCP(svc *corev1.Service, out *Service) {
	for _, r := range marks.ReadDHCP(svc) {
		lease := r.Lease
		out.DHCP = append(out.DHCP, DHCPLease{safetext.Printable(r.Identity), r.MAC().String(), r.Hostname, lease.Addr, lease.Server, lease.Expires.UTC().Truncate(time.Second)})
		switch {
		case !r.Bound() && r.Problem != "":
			out.add(StatePending, finding(marks.ReasonNoLease, "", "%s", r.Problem))
		case !r.Bound():
		case r.Ended != "" || r.Problem != "" && s.Now.After(lease.Expires):
			out.add(StateNoAnnouncer, finding(marks.ReasonLeaseLost, "the controller asks for a new one; check the server if that lasts",
				"the lease of %s from the DHCP server %s has ended", lease.Addr, lease.Server))
		case r.Problem != "":
			out.add(StateWarning, finding(marks.ReasonNotRenewed, "", "%s", r.Problem))
		case s.Now.After(lease.Rebind):
			out.add(StateWarning, finding(marks.ReasonNotRenewed, "run an agent of this release in its subnet", "no node is renewing the lease of %s", lease.Addr))
		}
	}
}
