package bgp

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// kernelSigns fails if the kernel has no TCP MD5. Tests replace it.
var kernelSigns = func() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	key := unix.TCPMD5Sig{Keylen: 1}
	key.Addr.Family = unix.AF_INET
	return unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &key)
}

// connection is an established TCP connection of the node.
type connection struct {
	local, remote netip.AddrPort
	inode         uint64
}

// tcpConnections lists the node's established connections, but not those that no program has accepted yet.
func tcpConnections() (all []connection) {
	const stateEstablished = 1
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// A kernel without IPv6 has no second file.
	ipv4, _ := proc.NetTCP()  //nolint:staticcheck // Its successor needs sock_diag, which small kernels leave out.
	ipv6, _ := proc.NetTCP6() //nolint:staticcheck // The same.
	for _, c := range slices.Concat(ipv4, ipv6) {
		if c.St == stateEstablished && c.Inode != 0 {
			all = append(all, connection{netip.AddrPortFrom(toAddr(c.LocalAddr), uint16(c.LocalPort)), netip.AddrPortFrom(toAddr(c.RemAddr), uint16(c.RemPort)), c.Inode})
		}
	}
	return all
}

// collision reports another program's BGP session between the two addresses
// that s would use. Dialling would harm it: a router with graceful restart takes
// a second connection for a restart of the first, and closes that one.
func collision(s *session, connections []connection) string {
	for _, c := range connections {
		if c.remote.Addr() != s.addr.WithZone("") || c.remote.Port() != s.Port && c.local.Port() != bgpPort {
			continue
		}
		source := s.Source
		if !source.IsValid() {
			source = routeTo(s.addr).source
		}
		// List the connections again: a socket of ours that has just been closed is no longer among our files.
		if c.local.Addr() == source.WithZone("") && !ownSocket(c.inode) && slices.Contains(tcpConnections(), c) {
			return fmt.Sprintf("collision: another program on this node has a BGP session with the peer from %s, and is left alone: use another source address (transport.localAddress) or another peer", source)
		}
	}
	return ""
}

func ownSocket(inode uint64) bool {
	self, _ := procfs.Self() // tcpConnections has just read /proc.
	files, _ := self.FileDescriptorTargets()
	return slices.Contains(files, fmt.Sprintf("socket:[%d]", inode))
}
