package announcer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// dummyAlias marks the links that we created.
const dummyAlias = "created by purelb"

// EnsureDummy makes sure that a link of that name exists and is up, and
// returns its index. It creates a dummy link, or a bridge without ports where
// the kernel has no dummy driver. A link that exists is used as it is.
func (h *Host) EnsureDummy(name string) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	link, err := h.handle.LinkByName(name)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		link, err = h.createDummy(name)
	}
	if err == nil && link.Attrs().Flags&net.FlagUp == 0 {
		err = h.handle.LinkSetUp(link)
	}
	if err == nil && ipv4Setting(name, "promote_secondaries") == 0 {
		err = h.conn.setIPv4(link.Attrs().Index, devconfPromoteSecondaries, 1)
	}
	if err != nil {
		return 0, fmt.Errorf("set up interface %q: %w", name, explain(err, netip.Addr{}))
	}
	return link.Attrs().Index, nil
}

// devconfPromoteSecondaries keeps the removal of the first IPv4 address of a subnet from taking the others with it.
const devconfPromoteSecondaries = 20

// setIPv4 changes one of a link's IPv4 settings. It uses netlink, since a pod cannot write to /proc/sys.
func (c *rtConn) setIPv4(link, setting int, value uint32) error {
	msg := nl.NewIfInfomsg(unix.AF_UNSPEC)
	msg.Index = int32(link)
	spec := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	spec.AddRtAttr(unix.AF_INET, nil).AddRtAttr(unix.IFLA_INET_CONF, nil).AddRtAttr(setting, nl.Uint32Attr(value))
	return c.do(request(unix.RTM_SETLINK, unix.NLM_F_ACK, msg, spec), func([]byte) {})
}

func (h *Host) createDummy(name string) (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	var link netlink.Link = &netlink.Dummy{LinkAttrs: attrs}
	err := h.handle.LinkAdd(link)
	if errors.Is(err, unix.EOPNOTSUPP) {
		link = &netlink.Bridge{LinkAttrs: attrs}
		err = h.handle.LinkAdd(link)
	}
	if err != nil {
		return nil, err
	}
	// The kernel ignores an alias that comes with the request to create.
	return link, errors.Join(h.handle.LinkSetAlias(link, dummyAlias), h.handle.LinkSetARPOff(link))
}

// RemoveDummy deletes a link that [Host.EnsureDummy] created, with its
// addresses, and reports whether it did. It leaves any other link, and one on
// which the last [Host.Read] found another program's address.
func (h *Host) RemoveDummy(name string) (bool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	link, err := h.handle.LinkByName(name)
	if errors.As(err, new(netlink.LinkNotFoundError)) || err == nil && link.Attrs().Alias != dummyAlias {
		return false, nil
	}
	if err == nil {
		for at, a := range h.known {
			if at.link == link.Attrs().Index && !a.Ours && !at.addr.IsLinkLocalUnicast() {
				return false, nil
			}
		}
		err = h.handle.LinkDel(link)
	}
	if err != nil {
		return false, fmt.Errorf("delete interface %q: %w", name, explain(err, netip.Addr{}))
	}
	return true, nil
}
