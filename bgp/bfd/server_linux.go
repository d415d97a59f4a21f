package bfd

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
)

const (
	singleHopPort = 3784
	multihopPort  = 4784
	// firstSourcePort and sourcePorts are the range that RFC 5881 demands.
	firstSourcePort, sourcePorts = 49152, 16384
	// fullTTL is what we send. A packet that still has it has passed no router.
	fullTTL = 255
	// networkControl is the traffic class of routing protocols, CS6.
	networkControl = 0xc0

	// retryInterval paces the attempts to open a socket.
	retryInterval = time.Second
	// adminDownTime is how long a removed session says AdminDown.
	adminDownTime = 3 * time.Second
	// pauseLimit is how long Pause waits for the peers' consent.
	pauseLimit = 2 * time.Second
)

// Peer describes the session with one address. A link-local address has a zone.
type Peer struct {
	Settings
	Path
	// Resume says that the peer may still have a session with an earlier process.
	Resume bool
	// Pause is how long the peer should wait for the next process, after [Server.Pause].
	Pause time.Duration
}

// Path says how packets reach a peer.
type Path struct {
	Multihop bool
	// Source and Device are optional.
	Source netip.Addr
	Device string
}

// Status describes a session.
type Status struct {
	State State
	// DetectionTime is how long the peer may be silent. It is 0 unless the session is up.
	DetectionTime time.Duration
	// Failures counts the times that the session went down from Up, other than by either end's AdminDown.
	Failures int
	// Problem says why the session is not up.
	Problem string
}

// Server runs sessions. It has sockets and a goroutine only while there are any, and is safe for concurrent use.
type Server struct {
	// changed is called when any Status has changed, and must not block.
	changed func()

	mu        sync.Mutex
	peers     map[netip.Addr]*peer
	listeners map[listenKey]*listener
	// wakeUp makes the goroutine step again. It is nil while there is no goroutine.
	wakeUp wake.Signal
}

type peer struct {
	Peer
	session *session
	status  Status
	// conn sends the packets. While it is nil, err says why, and retryAt when to open it again.
	conn    *net.UDPConn
	err     error
	retryAt time.Time
	// removeAt is set once the session is no longer wanted.
	removeAt time.Time
}

// listenKey names one of the four sockets on which packets arrive.
type listenKey struct{ ipv6, multihop bool }

// NewServer returns a server with no sessions.
func NewServer(changed func()) *Server {
	return &Server{changed: changed, peers: map[netip.Addr]*peer{}, listeners: map[listenKey]*listener{}}
}

// Set makes these the sessions. A change of settings ends none.
func (s *Server) Set(wanted map[netip.Addr]Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for addr, p := range s.peers {
		if _, ok := wanted[addr]; !ok && p.removeAt.IsZero() {
			p.removeAt = now.Add(adminDownTime)
			p.session.listenUntil = time.Time{}
			p.session.setState(AdminDown, diagnosticAdmin)
		}
	}
	for addr, want := range wanted {
		p := s.peers[addr]
		if p == nil {
			p = &peer{status: Status{State: Down}, session: newSession(now, want.Settings, want.Resume, rand.New(rand.NewPCG(rand.Uint64(), 0)))}
			s.peers[addr] = p
		} else if !p.removeAt.IsZero() {
			p.removeAt = time.Time{}
			p.session.setState(Down, diagnosticNone)
		}
		if p.Path != want.Path {
			p.close()
		}
		p.Peer, p.session.settings = want, want.Settings
		p.session.updateIntervals()
	}
	if s.wakeUp == nil && len(s.peers) > 0 {
		s.wakeUp = wake.NewSignal()
		go s.run(s.wakeUp)
	}
	s.wakeUp.Notify()
}

// Status describes the session with a peer, if there is one.
func (s *Server) Status(addr netip.Addr) (Status, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.peers[addr]; p != nil && p.removeAt.IsZero() {
		return p.status, true
	}
	return Status{}, false
}

// Pause prepares for the exit of the process. It returns once each peer has agreed to wait for its Pause, and
// each removed session has said AdminDown.
func (s *Server) Pause() {
	for deadline := time.Now().Add(pauseLimit); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		s.mu.Lock()
		done := true
		for _, p := range s.peers {
			p.session.pause = p.Pause
			p.session.updateIntervals()
			done = done && (p.session.state != Up || p.session.paused())
		}
		s.step(time.Now())
		s.wakeUp.Notify()
		s.mu.Unlock()
		if done {
			return
		}
	}
}

// run steps until no session is left.
func (s *Server) run(wakeUp wake.Signal) {
	for {
		s.mu.Lock()
		next := s.step(time.Now())
		if len(s.peers) == 0 {
			s.wakeUp = nil
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
		wakeUp.WaitUntil(context.Background(), next)
	}
}

// step does what is due, and returns when to step again.
func (s *Server) step(now time.Time) time.Time {
	// Read first: if this process was held up, the packets that wait prove that the peer was not silent.
	for key, l := range s.listeners {
		l.drain(func(from netip.Addr, ttl int, b []byte) { s.deliver(now, key, from, ttl, b) })
	}
	next, used := now.Add(time.Minute), map[listenKey]bool{}
	for addr, p := range s.peers {
		if !p.removeAt.IsZero() && now.After(p.removeAt) {
			p.close()
			delete(s.peers, addr)
			continue
		}
		key := listenKey{addr.Is6(), p.Multihop}
		used[key] = true
		if p.conn == nil && !now.Before(p.retryAt) {
			p.err, p.retryAt = s.connect(key, addr, p), now.Add(retryInterval)
		}
		packets, due := p.session.step(now)
		for _, packet := range packets {
			if p.conn != nil {
				_, p.err = p.conn.WriteToUDPAddrPort(packet.marshal(), netip.AddrPortFrom(addr, key.port()))
			}
		}
		if p.conn == nil {
			due = p.retryAt
		}
		next = timers.Earliest(next, due, p.removeAt)
		if status := p.describe(key); status != p.status {
			p.status = status
			s.changed()
		}
	}
	for key, l := range s.listeners {
		if !used[key] {
			_ = l.conn.Close()
			delete(s.listeners, key)
		}
	}
	return next
}

func (s *Server) deliver(now time.Time, key listenKey, from netip.Addr, ttl int, b []byte) {
	p := s.peers[from]
	if p == nil || p.Multihop != key.multihop || ttl < int(p.MinimumTTL) || !p.Multihop && ttl != fullTTL {
		return
	}
	if packet, ok := parse(b); ok {
		p.session.handle(now, packet)
	}
}

func (p *peer) describe(key listenKey) Status {
	status := Status{State: p.session.state, Failures: p.session.failures}
	var errno unix.Errno
	switch {
	case status.State == Up:
		status.DetectionTime = p.session.detectionTime()
	case errors.Is(p.err, unix.EADDRINUSE):
		status.Problem = fmt.Sprintf("another program has UDP port %d", key.port())
	case errors.As(p.err, &errno):
		status.Problem = "cannot send: " + errno.Error()
	case p.session.peer.mine == 0:
		status.Problem = fmt.Sprintf("nothing comes from the peer to UDP port %d", key.port())
	case p.session.peer.state == AdminDown:
		status.Problem = "the peer has shut the session"
	default:
		status.Problem = "the peer does not hear this node"
	}
	return status
}

func (p *peer) close() {
	if p.conn != nil {
		_ = p.conn.Close()
	}
	p.conn, p.retryAt = nil, time.Time{}
}

func (k listenKey) port() uint16 {
	if k.multihop {
		return multihopPort
	}
	return singleHopPort
}

// connect opens the sockets that a session needs. It sends nothing unless it can listen: our packets would
// disturb the session of the program that has the port.
func (s *Server) connect(key listenKey, addr netip.Addr, p *peer) (err error) {
	if s.listeners[key] == nil {
		l, err := listen(key, s.wakeUp)
		if err != nil {
			return err
		}
		s.listeners[key] = l
	}
	// The port follows from the address, so that it is the same for the next process.
	first := crc32.ChecksumIEEE(addr.AsSlice())
	for i := range uint32(100) {
		port := uint16(firstSourcePort + (first+i)%sourcePorts)
		p.conn, err = open(key, netip.AddrPortFrom(p.Source, port), p.Device)
		if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return err
}
