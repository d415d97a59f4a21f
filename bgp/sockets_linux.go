package bgp

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	inode         string
}

// lazyRivals returns a function that lists the node's established connections,
// once and only if asked.
func lazyRivals() func() []connection {
	return sync.OnceValue(func() (all []connection) {
		for _, name := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
			if f, err := os.Open(name); err == nil {
				all = append(all, parseConnections(f)...)
				_ = f.Close()
			}
		}
		return all
	})
}

// collision reports another program's BGP session between the two addresses
// that s would use. Dialling would harm it: a router with graceful restart takes
// a second connection for a restart of the first, and closes that one.
func collision(s *session, connections []connection) string {
	port := cmp.Or(s.Port, bgpPort)
	for _, c := range connections {
		if c.remote.Addr() != s.addr.WithZone("") || c.remote.Port() != port && c.local.Port() != bgpPort {
			continue
		}
		source := s.Source
		if !source.IsValid() {
			source = routeTo(s.addr).source
		}
		if c.local.Addr() == source.WithZone("") && !ownSocket(c.inode) && stillOpen(c) {
			return fmt.Sprintf("collision: another program on this node has a BGP session with the peer from %s, and is left alone: use another source address (transport.localAddress) or another peer", source)
		}
	}
	return ""
}

// stillOpen looks again, since a socket of ours that has just been closed is
// no longer among our files.
func stillOpen(c connection) bool { return slices.Contains(lazyRivals()(), c) }

func ownSocket(inode string) bool {
	files, _ := os.ReadDir("/proc/self/fd")
	return slices.ContainsFunc(files, func(f os.DirEntry) bool {
		target, _ := os.Readlink("/proc/self/fd/" + f.Name())
		return target == "socket:["+inode+"]"
	})
}

// parseConnections reads the format of /proc/net/tcp. It leaves out connections
// that are not accepted yet, which have no owner.
func parseConnections(r io.Reader) (all []connection) {
	const stateEstablished = "01"
	for lines := bufio.NewScanner(r); lines.Scan(); {
		if f := strings.Fields(lines.Text()); len(f) > 9 && f[3] == stateEstablished && f[9] != "0" {
			all = append(all, connection{parseEndpoint(f[1]), parseEndpoint(f[2]), f[9]})
		}
	}
	return all
}

// parseEndpoint reads an address, written as 32-bit words in the host's byte
// order, and a port.
func parseEndpoint(s string) netip.AddrPort {
	host, portText, _ := strings.Cut(s, ":")
	raw, _ := hex.DecodeString(host)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
