package announcer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// The netlink library neither reads nor writes IFA_PROTO, so addresses go
// through this file. Links go through the library.
const (
	// ifaProto is the attribute in which Linux 5.18 and later record who added
	// an address. Older kernels ignore it.
	ifaProto = 11
	// ourProto is the value that marks an address as ours: "proto 0x70" in the
	// output of "ip -d address".
	ourProto = 0x70

	forever = ^uint32(0)
	// netlinkBuffer is the most that the kernel puts in one datagram.
	netlinkBuffer = 32 << 10
)

// rtConn makes one rtnetlink request at a time.
type rtConn struct {
	fd  int
	buf []byte
}

func dialRoute() (*rtConn, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	return &rtConn{fd: fd, buf: make([]byte, netlinkBuffer)}, nil
}

// filterListings has the kernel list only the routing table that a request names. Before Linux 4.20
// that fails, and a listing has the other tables too.
func (c *rtConn) filterListings() {
	_ = unix.SetsockoptInt(c.fd, unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)
}

// rtSockets are the two ways to the kernel: the library's, and ours for what the library cannot do.
type rtSockets struct {
	handle *netlink.Handle
	conn   *rtConn
}

func openRTSockets() (rtSockets, error) {
	conn, err := dialRoute()
	if err != nil {
		return rtSockets{}, err
	}
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		_ = unix.Close(conn.fd)
		return rtSockets{}, fmt.Errorf("open a netlink socket: %w", err)
	}
	return rtSockets{handle, conn}, nil
}

// Close releases the sockets, and leaves the kernel as it is.
func (s rtSockets) Close() {
	s.handle.Close()
	_ = unix.Close(s.conn.fd)
}

func request(kind, flags int, parts ...nl.NetlinkRequestData) *nl.NetlinkRequest {
	req := nl.NewNetlinkRequest(kind, flags)
	req.Data = parts
	return req
}

// do sends req and passes the body of each answer to each, which must not keep it.
func (c *rtConn) do(req *nl.NetlinkRequest, each func([]byte)) error {
	return c.doWhile(req, func(body []byte) bool {
		each(body)
		return true
	})
}

// doWhile is do that stops when each returns false. The connection is then good only for closing.
func (c *rtConn) doWhile(req *nl.NetlinkRequest, each func([]byte) bool) error {
	if err := unix.Sendto(c.fd, req.Serialize(), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	var interrupted error
	for {
		n, err := unix.Read(c.fd, c.buf)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		msgs, err := syscall.ParseNetlinkMessage(c.buf[:n])
		if err != nil {
			return err
		}
		for _, m := range msgs {
			if m.Header.Seq != req.Seq {
				continue
			}
			if m.Header.Flags&unix.NLM_F_DUMP_INTR != 0 {
				interrupted = netlink.ErrDumpInterrupted
			}
			if m.Header.Type != unix.NLMSG_DONE && m.Header.Type != unix.NLMSG_ERROR {
				if !each(m.Data) {
					return nil
				}
			} else if code := -binary.NativeEndian.Uint32(m.Data); code != 0 {
				return unix.Errno(code)
			} else {
				return interrupted
			}
		}
	}
}

// kernelAddr is an address as the kernel reports it.
type kernelAddr struct {
	Address
	link int
	// marked is set if the kernel itself says that the address is ours.
	marked bool
	// put is set once this Host has added or renewed the address.
	put bool
	// created tells an address that was changed from one that was removed and
	// added again. It is 0 until the kernel has told us.
	created uint32
}

func (c *rtConn) addresses() ([]kernelAddr, error) {
	req := request(unix.RTM_GETADDR, unix.NLM_F_DUMP, nl.NewIfAddrmsg(unix.AF_UNSPEC))
	var all []kernelAddr
	now := time.Now()
	err := c.do(req, func(body []byte) {
		if a, ok := parseAddress(body, now); ok {
			all = append(all, a)
		}
	})
	return all, err
}

func parseAddress(body []byte, now time.Time) (kernelAddr, bool) {
	if len(body) < unix.SizeofIfAddrmsg {
		return kernelAddr{}, false
	}
	msg := nl.DeserializeIfAddrmsg(body)
	attrs, err := nl.ParseRouteAttr(body[unix.SizeofIfAddrmsg:])
	if err != nil {
		return kernelAddr{}, false
	}
	a := kernelAddr{link: int(msg.Index)}
	a.Deprecated = msg.Flags&unix.IFA_F_DEPRECATED != 0
	a.Failed = msg.Flags&unix.IFA_F_DADFAILED != 0
	a.secondary = msg.Family == unix.AF_INET && msg.Flags&unix.IFA_F_SECONDARY != 0
	var ip netip.Addr
	for _, attr := range attrs {
		switch kind := attr.Attr.Type; {
		case kind == unix.IFA_LOCAL, kind == unix.IFA_ADDRESS && !ip.IsValid():
			// With both present, IFA_ADDRESS may be a point-to-point peer.
			ip, _ = netip.AddrFromSlice(attr.Value)
		case kind == ifaProto && len(attr.Value) == 1:
			a.marked = attr.Value[0] == ourProto
		case kind == unix.IFA_CACHEINFO && len(attr.Value) >= unix.SizeofIfaCacheinfo:
			info := nl.DeserializeIfaCacheInfo(attr.Value)
			a.created = info.Cstamp
			if info.Valid != forever {
				a.Expires = now.Add(time.Duration(info.Valid) * time.Second)
			}
		case kind == unix.IFA_FLAGS && len(attr.Value) == 4:
			a.noPrefixRoute = binary.NativeEndian.Uint32(attr.Value)&unix.IFA_F_NOPREFIXROUTE != 0
		}
	}
	a.Prefix, a.Ours = netip.PrefixFrom(ip, int(msg.Prefixlen)), a.marked
	return a, a.Prefix.IsValid()
}

func addressRequest(kind, flags, link int, p netip.Prefix) *nl.NetlinkRequest {
	msg := nl.NewIfAddrmsg(familyOf(p.Addr()))
	msg.Index, msg.Prefixlen = uint32(link), uint8(p.Bits())
	if p.Addr().IsLoopback() {
		msg.Scope = unix.RT_SCOPE_HOST // Or the kernel would take it for a source address.
	}
	addr := p.Addr().AsSlice()
	return request(kind, flags|unix.NLM_F_ACK, msg, nl.NewRtAttr(unix.IFA_LOCAL, addr), nl.NewRtAttr(unix.IFA_ADDRESS, addr))
}

// put adds or updates an address. how is NLM_F_EXCL or NLM_F_REPLACE.
func (c *rtConn) put(link int, p netip.Prefix, o Options, how int) error {
	var flags uint32
	if p.Addr().Is6() {
		// The kernel's own check would delete our copy during a hand-over.
		flags |= unix.IFA_F_NODAD
	}
	if o.NoPrefixRoute {
		flags |= unix.IFA_F_NOPREFIXROUTE
	}
	var life nl.IfaCacheInfo
	life.Valid = seconds(o.Valid)
	life.Prefered = min(seconds(o.Preferred), life.Valid)
	if o.Deprecated {
		life.Prefered = 0
	}
	req := addressRequest(unix.RTM_NEWADDR, unix.NLM_F_CREATE|how, link, p)
	req.AddData(nl.NewRtAttr(unix.IFA_FLAGS, nl.Uint32Attr(flags)))
	req.AddData(nl.NewRtAttr(unix.IFA_CACHEINFO, life.Serialize()))
	req.AddData(nl.NewRtAttr(ifaProto, []byte{ourProto}))
	return c.do(req, func([]byte) {})
}

// remove succeeds if the address, or its link, is already gone.
func (c *rtConn) remove(link int, p netip.Prefix) error {
	err := c.do(addressRequest(unix.RTM_DELADDR, 0, link, p), func([]byte) {})
	if errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO) {
		return nil
	}
	return err
}

func seconds(d time.Duration) uint32 {
	if d <= 0 {
		return forever
	}
	return uint32(min(max(d/time.Second, 1), time.Duration(forever-1)))
}
