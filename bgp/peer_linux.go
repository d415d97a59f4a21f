package bgp

import (
	"cmp"
	"errors"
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

func seconds(d time.Duration) uint64 { return uint64(d / time.Second) }

// withDefaults gives each default one spelling, so that sessions can be compared: spelling out a default ends none.
func (e *engine) withDefaults(p Params) Params {
	if e.identity.Confederation == 0 { // Otherwise GoBGP chooses by the peer.
		p.LocalASN = cmp.Or(p.LocalASN, e.asn)
	}
	p.Port, p.ConnectRetry = cmp.Or(p.Port, bgpPort), cmp.Or(p.ConnectRetry, defaultConnectRetry)
	p.HoldTime = cmp.Or(p.HoldTime, defaultHoldTime)
	p.RestartTime = min(cmp.Or(p.RestartTime, p.HoldTime), maxRestartTime)
	if p.Keepalive == p.HoldTime/3 {
		p.Keepalive = 0 // GoBGP's default, which is not rounded to seconds.
	}
	return p
}

// internal reports whether a session's peer is in the AS that the session shows it.
func (e *engine) internal(s *session) bool { return s.PeerASN == cmp.Or(s.LocalASN, e.asn) }

// apiPeer describes the session to GoBGP.
func (s *session) apiPeer() *api.Peer {
	p := &api.Peer{
		Conf: &api.PeerConf{NeighborAddress: s.addr.String(), PeerAsn: s.PeerASN, LocalAsn: s.LocalASN, AuthPassword: s.Password, AdminDown: s.AdminDown},
		Timers: &api.Timers{Config: &api.TimersConfig{
			HoldTime:               seconds(s.HoldTime),
			KeepaliveInterval:      seconds(s.Keepalive),
			ConnectRetry:           seconds(s.ConnectRetry),
			IdleHoldTimeAfterReset: 1,
		}},
		Transport:      &api.Transport{RemotePort: uint32(s.Port), PassiveMode: s.Passive, BindInterface: cmp.Or(s.addr.Zone(), s.BindDevice)},
		EbgpMultihop:   &api.EbgpMultihop{Enabled: s.MultihopTTL > 0, MultihopTtl: uint32(s.MultihopTTL)},
		RouteReflector: &api.RouteReflector{RouteReflectorClient: s.ReflectorClient},
	}
	if s.Source.IsValid() {
		p.Transport.LocalAddress = s.Source.String()
	}
	if s.ClusterID.IsValid() {
		p.RouteReflector.RouteReflectorClusterId = s.ClusterID.String()
	}
	if s.GracefulRestart {
		p.GracefulRestart = &api.GracefulRestart{
			Enabled:         true,
			HelperOnly:      s.HelperOnly,
			RestartTime:     uint32(seconds(s.RestartTime)),
			DeferralTime:    uint32(seconds(deferralTime)),
			LocalRestarting: s.resume,
		}
	}
	for _, f := range s.Families {
		family := families[f.Name]
		p.AfiSafis = append(p.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: s.GracefulRestart}},
			PrefixLimits:      &api.PrefixLimit{Family: family, MaxPrefixes: f.MaxPrefixes, ShutdownThresholdPct: f.WarnPercent},
			AddPaths:          &api.AddPaths{Config: &api.AddPathsConfig{Receive: f.ReceivePaths, SendMax: uint32(f.SendPaths)}},
		})
	}
	return p
}

// add gives a session to GoBGP, and returns the name by which GoBGP knows it.
func (e *engine) add(s *session) (key string, err error) {
	p := s.apiPeer()
	if s.Range.IsValid() {
		key, err = s.Peer(), e.addRange(s, p)
	} else {
		key = p.Conf.NeighborAddress
		if _, taken := e.peers()[key]; taken {
			// The peer connected through a range with a password, before GoBGP had this session.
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
	if !s.Range.IsValid() {
		e.drop(key)
		return
	}
	e.setGroupPrefixes(key, s.admitted(), nil)
	e.dropMembers(key, nil)
	_ = e.DeletePeerGroup(background, &api.DeletePeerGroupRequest{Name: key})
}

// drop removes a peer. GoBGP panics unless key is an address.
func (e *engine) drop(key string) {
	_ = e.DeletePeer(background, &api.DeletePeerRequest{Address: key})
	e.histories.forget(func(peer string, _ history) bool { return peer == key })
}
