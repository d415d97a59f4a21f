package nft

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Connections counts the open TCP connections to service addresses that this node tracks, and that would
// therefore end with it. Those that the node's own programs made do not count. onNode has the TCP ports that
// Services have on the node's own addresses.
//
// The kernel's table can have a million entries, so they are counted as they come, and not listed.
func (r *Rules) Connections(onNode map[uint16]bool) (int, error) {
	services := map[netip.Addr]bool{}
	r.mu.Lock()
	for _, each := range r.rings {
		for key := range each.services.wanted {
			services[each.addressIn(key)] = true
		}
	}
	r.mu.Unlock()
	if len(services)+len(onNode) == 0 {
		return 0, nil
	}
	count, own := 0, nodeAddresses()
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_UNSPEC})
	err := request.ExecuteIter(unix.NETLINK_NETFILTER, 0, func(message []byte) bool {
		if c := parseConnection(message); c.open && (services[c.to] || own[c.to] && onNode[c.port]) && !own[c.from] {
			count++
		}
		return true
	})
	if err != nil {
		return 0, fmt.Errorf("reading the conntrack table: %w", err)
	}
	return count, nil
}

type connection struct {
	from, to netip.Addr
	port     uint16
	// open is set for a TCP connection that can still carry data in at least one direction.
	open bool
}

func parseConnection(message []byte) (c connection) {
	entry := message[min(len(message), nl.SizeofNfgenmsg):]
	if state := attribute(entry, nl.CTA_PROTOINFO, nl.CTA_PROTOINFO_TCP, nl.CTA_PROTOINFO_TCP_STATE); len(state) == 1 {
		c.open = state[0] >= nl.TCP_CONNTRACK_ESTABLISHED && state[0] <= nl.TCP_CONNTRACK_CLOSE_WAIT
	}
	// A stray that nothing has answered leaves an entry too.
	const seenReply = 2 // IPS_SEEN_REPLY
	if status := attribute(entry, nl.CTA_STATUS); !c.open || len(status) != 4 || status[3]&seenReply == 0 {
		return connection{}
	}
	addresses := attribute(entry, nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_IP)
	c.from, _ = netip.AddrFromSlice(append(attribute(addresses, nl.CTA_IP_V4_SRC), attribute(addresses, nl.CTA_IP_V6_SRC)...))
	c.to, _ = netip.AddrFromSlice(append(attribute(addresses, nl.CTA_IP_V4_DST), attribute(addresses, nl.CTA_IP_V6_DST)...))
	if port := attribute(entry, nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_DST_PORT); len(port) == 2 {
		c.port = binary.BigEndian.Uint16(port)
	}
	return c
}

// attribute returns the value at a path of nested netlink attributes, or nil.
func attribute(data []byte, path ...uint16) []byte {
	if len(path) == 0 {
		return data
	}
	attrs, err := netlink.NewAttributeDecoder(data)
	for err == nil && attrs.Next() {
		if attrs.Type() == path[0] {
			return attribute(attrs.Bytes(), path[1:]...)
		}
	}
	return nil
}
