package bgp

import (
	"cmp"
	"errors"
	"net/netip"
	"reflect"
	"time"

	"github.com/osrg/gobgp/v4/api"
)

const (
	bgpPort = 179
	// GoBGP's own default is 120 s.
	defaultConnectRetry = 5 * time.Second
	// maxRestartTime is the most that the capability's 12 bits can hold.
	maxRestartTime = 4095 * time.Second
	// deferralTime is how long a restarted GoBGP waits for the peers' routes
	// before it sends ours, which do not depend on them.
	deferralTime = 2 * time.Second
)

var families = map[string]*api.Family{
	IPv4Unicast: {Afi: api.Family_AFI_IP, Safi: api.Family_SAFI_UNICAST},
	IPv6Unicast: {Afi: api.Family_AFI_IP6, Safi: api.Family_SAFI_UNICAST},
	L2VPNEVPN:   {Afi: api.Family_AFI_L2VPN, Safi: api.Family_SAFI_EVPN},
}

var unicastFamilies = []string{IPv4Unicast, IPv6Unicast}

func familyOf(a netip.Addr) string {
	if a.Is4() {
		return IPv4Unicast
	}
	return IPv6Unicast
}

func seconds(d time.Duration) uint64 { return uint64(d / time.Second) }

func restartTime(w *Params) time.Duration {
	return min(cmp.Or(w.RestartTime, w.HoldTime, defaultHoldTime), maxRestartTime)
}

// sameSettings reports whether two sessions differ at most in spelling out a default.
func (e *engine) sameSettings(a, b Params) bool {
	for _, w := range []*Params{&a, &b} {
		if e.identity.Confederation == 0 { // Otherwise the default depends on the peer.
			w.LocalASN = cmp.Or(w.LocalASN, e.asn)
		}
		w.Port = cmp.Or(w.Port, bgpPort)
		w.HoldTime, w.ConnectRetry = cmp.Or(w.HoldTime, defaultHoldTime), cmp.Or(w.ConnectRetry, defaultConnectRetry)
		w.Keepalive, w.RestartTime = cmp.Or(w.Keepalive, w.HoldTime/3), restartTime(w)
	}
	return reflect.DeepEqual(a, b)
}

// apiPeer describes a session with the peer at addr to GoBGP.
func apiPeer(w *Params, addr netip.Addr, resume bool) *api.Peer {
	p := &api.Peer{
		Conf: &api.PeerConf{PeerAsn: w.PeerASN, LocalAsn: w.LocalASN, AuthPassword: w.Password, AdminDown: w.AdminDown},
		Timers: &api.Timers{Config: &api.TimersConfig{
			HoldTime:               seconds(cmp.Or(w.HoldTime, defaultHoldTime)),
			KeepaliveInterval:      seconds(w.Keepalive),
			ConnectRetry:           seconds(cmp.Or(w.ConnectRetry, defaultConnectRetry)),
			IdleHoldTimeAfterReset: 1,
		}},
		Transport:      &api.Transport{RemotePort: uint32(w.Port), PassiveMode: w.Passive, BindInterface: w.BindDevice},
		EbgpMultihop:   &api.EbgpMultihop{Enabled: w.MultihopTTL > 0, MultihopTtl: uint32(w.MultihopTTL)},
		RouteReflector: &api.RouteReflector{RouteReflectorClient: w.ReflectorClient},
	}
	if w.Source.IsValid() {
		p.Transport.LocalAddress = w.Source.String()
	}
	if w.ClusterID.IsValid() {
		p.RouteReflector.RouteReflectorClusterId = w.ClusterID.String()
	}
	if zone := addr.Zone(); zone != "" {
		p.Transport.BindInterface = zone
	}
	p.Conf.NeighborAddress = addr.String()
	if w.GracefulRestart {
		p.GracefulRestart = &api.GracefulRestart{
			Enabled:         true,
			HelperOnly:      w.HelperOnly,
			RestartTime:     uint32(seconds(restartTime(w))),
			DeferralTime:    uint32(seconds(deferralTime)),
			LocalRestarting: resume,
		}
	}
	for _, f := range w.Families {
		family := families[f.Name]
		p.AfiSafis = append(p.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: w.GracefulRestart}},
			PrefixLimits:      &api.PrefixLimit{Family: family, MaxPrefixes: f.MaxPrefixes, ShutdownThresholdPct: f.WarnPercent},
			AddPaths:          &api.AddPaths{Config: &api.AddPathsConfig{Receive: f.ReceivePaths, SendMax: uint32(f.SendPaths)}},
		})
	}
	return p
}

// add gives a session to GoBGP, and returns the name by which GoBGP knows it.
func (e *engine) add(s *session) (key string, err error) {
	p := apiPeer(&s.Params, s.addr, s.resume)
	if s.Range.IsValid() {
		key, err = s.Peer(), e.addRange(s, p)
	} else {
		key = p.Conf.NeighborAddress
		if _, taken := e.peers()[key]; taken {
			// It came in through a range with a password, while GoBGP did not have it.
			e.drop(key)
		}
		err = e.AddPeer(background, &api.AddPeerRequest{Peer: p})
	}
	if err == nil && e.histories.of(key).unsigned {
		e.remove(s, key)
		err = errors.New("the kernel refused the password on the listening socket")
	}
	return key, err
}

// remove undoes add. GoBGP refuses only what is not there.
func (e *engine) remove(s *session, key string) {
	if s.Range.IsValid() {
		e.removeRange(s)
	} else {
		e.drop(key)
	}
}

// drop removes a peer. GoBGP panics unless key is an address.
func (e *engine) drop(key string) {
	_ = e.DeletePeer(background, &api.DeletePeerRequest{Address: key})
	e.histories.forget(func(peer string, _ history) bool { return peer == key })
}
