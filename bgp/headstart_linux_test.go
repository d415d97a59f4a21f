package bgp

import (
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"purelb/crds/bgpv1"
)

func TestOnlyTheBarredPeersCallsAreIgnored(t *testing.T) {
	_, to, listener := routerConfig(t, 2, 65002)
	e := &engine{identity: Identity{ListenPort: to.Port}}
	call := func(patience time.Duration, barred ...netip.Addr) error {
		if err := e.ignoreConnectionsFrom(barred); err != nil {
			t.Fatal(err)
		}
		dialer := net.Dialer{Timeout: patience, LocalAddr: &net.TCPAddr{IP: self.AsSlice()}}
		conn, err := dialer.Dial("tcp", listener.Addr().String())
		if err == nil {
			conn.Close()
		}
		return err
	}
	if err := call(200*time.Millisecond, to.Address, self); !os.IsTimeout(err) {
		t.Errorf("a barred peer's call gave error %v, want no answer", err)
	}
	if err := call(30*time.Second, to.Address, netip.MustParseAddr("7f00:1::7f00:1")); err != nil {
		t.Errorf("another peer's call: %v", err)
	}
}

func TestAPeerThatCannotBeDialledGetsInAfterTheHeadStart(t *testing.T) {
	const restartTime = 3 * time.Second
	c, to, probe := routerConfig(t, 2, 65002)
	probe.Close()
	p := &c.Sessions[0].Params
	// The peer has no listener, so our calls are refused.
	p.Passive, p.Port, p.GracefulRestart, p.RestartTime = false, to.Port, true, restartTime
	s, began := startTestSpeaker(t, func(o *Options) { o.Resume = true }), time.Now()
	s.Configure(c)
	s.wait(t, "connection refused", lastError("connection refused"))
	conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(to.Address, to.Port).String(), 30*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	if took := time.Since(began); took < restartTime/3 {
		t.Errorf("the peer got in after %v", took)
	}
	startTestSpeaker(t).Configure(speakerConfig(65001, self, to))
	s.wait(t, bgpv1.StateEstablished, firstState)
}
