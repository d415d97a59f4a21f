package bgp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/osrg/gobgp/v4/api"
	"golang.org/x/sys/unix"
)

// usableListeners tries each address, since GoBGP refuses to start, and leaks
// the other listeners, if one fails.
func usableListeners(id Identity) (usable []string, problem string) {
	if id.ListenPort == 0 {
		return nil, ""
	}
	if id.ListenDevice != "" {
		if _, err := net.InterfaceByName(id.ListenDevice); err != nil {
			return nil, fmt.Sprintf("sessions are only dialled out: global.bindToDevice is %q, and the node has no such interface", id.ListenDevice)
		}
	}
	addrs := id.ListenAddresses
	if len(addrs) == 0 {
		addrs = []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	}
	var failures []string
	for _, a := range addrs {
		network := "tcp6"
		if a.Is4() {
			network = "tcp4"
		}
		ln, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(netip.AddrPortFrom(a, id.ListenPort)))
		if err == nil {
			_ = ln.Close()
			usable = append(usable, a.String())
		} else if why := listenFailure(err); why != "" {
			failures = append(failures, fmt.Sprintf("%s (%s)", netip.AddrPortFrom(a, id.ListenPort), why))
		}
	}
	if len(failures) > 0 {
		problem = "cannot listen on " + strings.Join(failures, " or ") + "; sessions are dialled out, and passive ones need another global.listenPort"
	}
	return usable, problem
}

// listenFailure is empty for a family that the kernel lacks, which is no fault.
func listenFailure(err error) string {
	switch {
	case errors.Is(err, unix.EAFNOSUPPORT):
		return ""
	case errors.Is(err, unix.EADDRINUSE):
		return "another program has the port"
	case errors.Is(err, unix.EACCES):
		return "the agent lacks the NET_BIND_SERVICE capability"
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return "the node has no such address"
	}
	return err.Error()
}

// canStartListening reports whether a port that a session needs has come free.
// Only a new GoBGP can open the port, so the answer is no while another session would end.
// A port that no session needs is left for the program that had it.
func (l *loop) canStartListening() bool {
	e := l.engine
	if e.listening || e.listenProblem == "" || !slices.ContainsFunc(l.sorted(), func(s *session) bool { return s.waitsForPeer() && !s.AdminDown }) {
		return false
	}
	for _, p := range e.peers() {
		if p.GetState().GetSessionState() > api.PeerState_SESSION_STATE_ACTIVE {
			return false
		}
	}
	usable, _ := usableListeners(e.identity)
	return len(usable) > 0
}
