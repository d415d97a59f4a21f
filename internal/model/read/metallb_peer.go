package read

import (
	"cmp"
	"math"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"purelb/bgp"
	"purelb/bgp/bfd"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
)

// readBGPPeers puts MetalLB's peers first, so that a BGPConfiguration wins a
// peer that both name, as a ServiceGroup wins a pool.
func (c *builder) readBGPPeers() {
	profiles := map[string]*bfd.Settings{}
	for _, o := range c.Objects.MetalLB.BFDProfiles {
		if settings := readMetalLBObject(c, kinds.BFDProfiles, o, o.Spec, readBFDProfile).Best(); settings != nil {
			profiles[o.Name] = settings
		}
	}
	read := func(k *checker, s *metallbv1beta2.BGPPeerSpec) *model.BGPPeer { return readBGPPeer(k, s, profiles) }
	var peers []model.BGPPeer
	for _, o := range c.Objects.MetalLB.BGPPeers {
		if p := readMetalLBObject(c, kinds.BGPPeers, o, o.Spec, read).Best(); p != nil {
			peers = append(peers, *p)
		}
	}
	c.BGP.Peers = append(peers, c.BGP.Peers...)
}

func readBFDProfile(k *checker, s *mlb.BFDProfileSpec) *bfd.Settings {
	interval := func(field string, n *int64) time.Duration {
		return time.Duration(k.inRange(field, ptr.Deref(n, defaultBFDInterval.Milliseconds()), leastBFDInterval.Milliseconds(), mostBFDInterval.Milliseconds())) * time.Millisecond
	}
	settings := &bfd.Settings{
		Transmit:   interval("spec.transmitInterval", s.TransmitInterval),
		Receive:    interval("spec.receiveInterval", s.ReceiveInterval),
		Multiplier: uint8(k.inRange("spec.detectMultiplier", ptr.Deref(s.DetectMultiplier, defaultBFDMultiplier), 2, math.MaxUint8)),
		Passive:    ptr.Deref(s.PassiveMode, false),
	}
	if s.MinimumTTL != nil {
		settings.MinimumTTL = uint8(k.inRange("spec.minimumTtl", *s.MinimumTTL, 1, 254))
	}
	if ptr.Deref(s.EchoMode, false) {
		k.warn("spec.echoMode", "remove it and echoInterval, and shorten the other intervals instead", "echo mode is not supported, so BFD runs without it")
	}
	return settings
}

func readBGPPeer(k *checker, s *metallbv1beta2.BGPPeerSpec, profiles map[string]*bfd.Settings) *model.BGPPeer {
	p := &model.BGPPeer{Object: k.object, Field: "spec", Nodes: k.selectors("spec.nodeSelectors", s.NodeSelectors)}
	// MetalLB only announces: it learns no route, and so passes none on.
	p.Name, p.Description, p.OwnRoutesOnly = k.object.Name, model.Describe(k.object), true
	p.Selector, p.GracefulRestart, p.DefaultRestart = p.Nodes.String(), ptr.Deref(s.EnableGracefulRestart, false), s.EnableGracefulRestart == nil
	k.metalLBPeerNumbers(p, s)
	k.metalLBPeerAddresses(p, s)
	k.metalLBPeerDurations(p, s)
	k.metalLBPeerCredentials(p, s)
	p.Families = p.DefaultFamilies()
	switch {
	case s.DualStackAddressFamily && s.DisableMP:
		k.warn("spec.dualStackAddressFamily", "remove one of them", "it has no effect while disableMP is true")
	case s.DualStackAddressFamily:
		p.Families = []bgp.Family{{Name: bgp.IPv4Unicast}, {Name: bgp.IPv6Unicast}}
	}
	p.BFD = profiles[s.BFDProfile]
	if s.BFDProfile != "" && p.BFD == nil {
		k.warn("spec.bfdProfile", "create or correct the BFDProfile, or correct the name", "there is no usable BFDProfile %s, so the session runs without BFD", safetext.Quote(s.BFDProfile))
	}
	return p
}

func (k *checker) metalLBPeerNumbers(p *model.BGPPeer, s *metallbv1beta2.BGPPeerSpec) {
	own := k.asn("spec.myASN", s.MyASN, 1)
	p.LocalASN, p.PeerASN = cmp.Or(k.asn("spec.localASN", s.LocalASN, 0), own), k.asn("spec.peerASN", s.PeerASN, 0)
	switch {
	case s.DynamicASN == "" && s.PeerASN == 0:
		k.fail("spec.peerASN", "set peerASN or dynamicASN", "the peer has no AS number")
	case s.DynamicASN == "":
	case s.PeerASN != 0:
		k.fail("spec.dynamicASN", "remove one of them", "it is %s, but peerASN is set too", safetext.Quote(s.DynamicASN))
	case k.oneOf("spec.dynamicASN", s.DynamicASN, "internal", "external") == "internal":
		p.PeerASN = p.LocalASN
	default:
		p.ExternalOnly = true
	}
	if s.EBGPMultiHop {
		p.MultihopTTL = math.MaxUint8
		if p.PeerASN == p.LocalASN {
			k.fail("spec.ebgpMultiHop", "remove it", "it is true, but the peer is in our own AS, %d", p.LocalASN)
		}
	}
	// MetalLB's own CRD fills in the default, which must not restart the session.
	if s.PeerPort != 179 {
		p.Port = uint16(k.inRange("spec.peerPort", s.PeerPort, 0, math.MaxUint16))
	}
}

func (k *checker) metalLBPeerAddresses(p *model.BGPPeer, s *metallbv1beta2.BGPPeerSpec) {
	p.Interface = k.device("spec.interface", s.Interface)
	switch {
	case s.PeerAddress == "" && s.Interface == "":
		k.fail("spec.peerAddress", "set peerAddress or interface", "the peer has no address")
	case s.PeerAddress != "" && s.Interface != "":
		k.fail("spec.interface", "remove one of them", "it is %s, but peerAddress is set too", safetext.Quote(s.Interface))
	case s.PeerAddress != "":
		a := k.ipAddress("spec.peerAddress", s.PeerAddress)
		p.Address = a
		if a.IsUnspecified() || a.IsMulticast() || (a.Is6() && a.IsLinkLocalUnicast()) {
			k.fail("spec.peerAddress", "write the router's own address, or use interface for a link-local one", "%s cannot be a peer", a)
		}
	}
	if s.SourceAddress != "" {
		p.Source = k.sourceAddress("spec.sourceAddress", s.SourceAddress)
		if k.ok() && p.Source.IsValid() && p.Source.Is4() != p.Address.Is4() {
			k.fail("spec.sourceAddress", "use an address of the peer's family", "%s cannot reach %s", p.Source, p.Peer())
		}
	}
	p.RouterID = model.ParseRouterID(s.RouterID)
	if s.RouterID != "" && !p.RouterID.IsValid() {
		k.fail("spec.routerID", "write an IPv4 address, or leave it out", "%s is not a router ID", safetext.Quote(s.RouterID))
	}
	if s.VRF != "" {
		k.warn("spec.vrf", "remove it to peer in the default VRF", "VRFs are not supported: the session is bound to device %s, but nothing else is kept apart", safetext.Quote(s.VRF))
		p.BindDevice = k.device("spec.vrf", s.VRF)
	}
}

func (k *checker) metalLBPeerDurations(p *model.BGPPeer, s *metallbv1beta2.BGPPeerSpec) {
	p.ConnectRetry = k.seconds("spec.connectTime", s.ConnectTime, time.Second)
	p.Keepalive = k.seconds("spec.keepaliveTime", s.KeepaliveTime, time.Second)
	p.HoldTime = cmp.Or(k.seconds("spec.holdTime", s.HoldTime, 3*time.Second), min(3*p.Keepalive, math.MaxUint16*time.Second))
	if p.Keepalive > p.HoldTime {
		k.fail("spec.keepaliveTime", "make it about a third of holdTime", "%s exceeds the hold time, %s", p.Keepalive, p.HoldTime)
	}
}

// seconds reads a BGP timer, which counts whole seconds. Zero, which converters write, means unset.
func (k *checker) seconds(field, text string, least time.Duration) time.Duration {
	d, err := time.ParseDuration(cmp.Or(strings.TrimSpace(text), "0"))
	if err != nil || (d != 0 && (d < least || d > math.MaxUint16*time.Second)) {
		k.fail(field, "write a duration from "+least.String()+" to 65535s, such as 9s or 1m30s", "%s is not a usable time", safetext.Quote(text))
		return 0
	}
	return d.Truncate(time.Second)
}

func (k *checker) metalLBPeerCredentials(p *model.BGPPeer, s *metallbv1beta2.BGPPeerSpec) {
	secret := s.PasswordSecret
	p.Password = s.Password
	switch {
	case !k.check("spec.password", checkPassword(s.Password)):
	case secret.Name == "":
	case s.Password != "":
		k.fail("spec.password", "remove one of them", "it is set, and so is passwordSecret")
	case k.check("spec.passwordSecret.name", checkSecretName(secret.Name, "this namespace")):
		p.Secret = model.SecretKey{Namespace: cmp.Or(k.object.Namespace, secret.Namespace), Name: secret.Name, Key: "password"}
		if secret.Namespace != "" && secret.Namespace != p.Secret.Namespace {
			k.warn("spec.passwordSecret.namespace", "remove it", "%s has no effect: the Secret is read from the BGPPeer's own namespace", safetext.Quote(secret.Namespace))
		}
	}
}
