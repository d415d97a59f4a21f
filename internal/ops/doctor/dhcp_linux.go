package doctor

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"purelb/announcer"
	"purelb/dhcp"
	"purelb/internal/base/ether"
	"purelb/internal/model"
	"purelb/internal/ops/validate"
	"purelb/internal/placement"
)

// offerWait allows for a server that pings an address before it offers it. It is spent twice at most.
const offerWait = 4 * time.Second

// dhcp asks for an offer on behalf of each DHCP pool, and takes no lease.
func (e *examiner) dhcp(ctx context.Context, links placement.Links) {
	for _, pool := range e.cfg.Pools {
		if pool.DHCP == nil {
			continue
		}
		r := dhcp.Record{Key: dhcp.Key{Identity: "purelb doctor", Interface: pool.DHCP.Interface}, UseNodeMAC: pool.DHCP.UseNodeMAC}
		link, err := links.ForDHCP(r)
		if err != nil {
			e.add(validate.Warn, "DHCP", "", "pool %q: %v", pool.Name, err)
			continue
		}
		usable, _ := links.Find(link.Index)
		offer, err := awaitOffer(ctx, r, link, usable.Port())
		problem := r.Silence(link)
		if err != nil {
			problem = err.Error()
		} else if offer != nil {
			problem = r.CheckOffer(link, *offer, e.ownerOf(links, offer.Addr))
		}
		if problem == "" {
			e.pass("DHCP", "pool %q: the server %s offers %s on %s", pool.Name, offer.Server, offer.Addr, link.Name)
		} else {
			e.add(validate.Fail, "DHCP", "", "pool %q: %s", pool.Name, problem)
		}
	}
}

func (e *examiner) ownerOf(links placement.Links, addr netip.Addr) string {
	if slices.Contains(links.Own, addr) {
		return e.nodeName
	}
	for _, node := range e.nodes {
		if slices.Contains(model.NodeAddresses(node), addr) {
			return node.Name
		}
	}
	return ""
}

// awaitOffer returns nil if no server answers.
func awaitOffer(ctx context.Context, r dhcp.Record, link dhcp.Link, port announcer.Port) (offer *dhcp.Reply, err error) {
	wire, err := announcer.OpenDHCPWire(make(chan struct{}, 1))
	if err != nil {
		return nil, err
	}
	defer wire.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*offerWait)
	defer cancel()
	xid := dhcp.NewTransaction()
	for resend := time.After(0); offer == nil && err == nil; {
		select {
		case <-resend:
			d := r.Discover(link, xid)
			resend, err = time.After(offerWait), wire.SendDHCP(port, d.From, d.To, d.Via, d.Payload)
		case <-wire.Readable():
			wire.Receive(func(p ether.Packet) {
				if reply, ok := dhcp.ParseReply(p.Payload); ok && reply.Transaction == xid && reply.Addr.IsValid() {
					offer = &reply
				}
			})
		case <-ctx.Done():
			return nil, nil
		}
	}
	return offer, err
}
