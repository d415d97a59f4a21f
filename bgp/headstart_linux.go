package bgp

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"purelb/announcer"
)

// headStart is how long after a restart only we dial. It ends, since a firewall may let only the peer's connections through.
const headStart = 5 * time.Second

// keepHeadStart keeps the peers that hold an earlier process's routes from dialling while we do.
//
// After a restart both ends dial at about the same time. If the session is up on one connection before GoBGP has dealt
// with the other, GoBGP may close it for that other. To the peer this is a second restart, and it drops the old routes.
func (l *loop) keepHeadStart(now time.Time) {
	e := l.engine
	var ignoredPeers []netip.Addr
	for _, s := range l.sessions {
		until := e.started.Add(min(headStart, s.RestartTime/3))
		if s.resume && !s.Passive && s.addr.IsValid() && now.Before(until) {
			ignoredPeers = append(ignoredPeers, s.addr)
			l.runAgainBy(until)
		}
	}
	slices.SortFunc(ignoredPeers, netip.Addr.Compare)
	if slices.Equal(ignoredPeers, e.ignoredPeers) {
		return
	}
	e.ignoredPeers = ignoredPeers
	if err := e.ignoreConnectionsFrom(ignoredPeers); err != nil {
		l.Log.Warn("cannot filter the BGP listener; a peer that dials during a restart may drop this node's routes for a moment", zap.Error(err))
	}
}

// ignoreConnectionsFrom makes the listeners drop the SYNs of these peers, and of no others. GoBGP can neither refuse a peer
// that it dials nor hand out its listeners, so they are found among the process's files.
func (e *engine) ignoreConnectionsFrom(peers []netip.Addr) error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	files, err := self.FileDescriptors()
	if err != nil {
		return err
	}
	for _, fd := range files {
		at := listensAt(int(fd))
		if !at.IsValid() || at.Port() != e.identity.ListenPort {
			continue
		}
		if err := announcer.AttachFilter(int(fd), dropSYNs(peers, at.Addr().Is4())); err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
	}
	return nil
}

// listensAt is invalid for a file that is not a listener.
func listensAt(fd int) netip.AddrPort {
	if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens == 1 {
		switch name, _ := unix.Getsockname(fd); a := name.(type) {
		case *unix.SockaddrInet4:
			return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
		case *unix.SockaddrInet6:
			return netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
		}
	}
	return netip.AddrPort{}
}

// dropSYNs is the filter for a listener of one family. Its offsets count from the TCP header.
func dropSYNs(peers []netip.Addr, ipv4 bool) []bpf.Instruction {
	const (
		flags, syn = 13, 0x02
		ipHeader   = 0xfff00000 // The kernel's SKF_NET_OFF.
	)
	source := uint32(ipHeader + 8)
	if ipv4 {
		source = ipHeader + 12
	}
	accept, drop := bpf.RetConstant{Val: math.MaxUint32}, bpf.RetConstant{}
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: flags, Size: 1}, bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: syn, SkipTrue: 1}, accept}
	for _, peer := range peers {
		if peer.Is4() != ipv4 {
			continue
		}
		for addr, i := peer.AsSlice(), 0; i < len(addr); i += 4 {
			wordsLeft := (len(addr)-i)/4 - 1
			program = append(program,
				bpf.LoadAbsolute{Off: source + uint32(i), Size: 4},
				bpf.JumpIf{Val: binary.BigEndian.Uint32(addr[i:]), SkipFalse: uint8(2*wordsLeft + 1)})
		}
		program = append(program, drop)
	}
	return append(program, accept)
}
