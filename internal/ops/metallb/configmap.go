package metallb

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// ConfigMap is the YAML under the key "config" of the ConfigMap that MetalLB read up to 0.12.
type ConfigMap struct {
	Pools       []oldPool         `json:"address-pools"`
	Peers       []oldPeer         `json:"peers"`
	Communities map[string]string `json:"bgp-communities"`
	BFDProfiles []oldBFDProfile   `json:"bfd-profiles"`
}

type oldPool struct {
	Name           string   `json:"name"`
	Protocol       string   `json:"protocol"`
	Addresses      []string `json:"addresses"`
	AutoAssign     *bool    `json:"auto-assign"`
	AvoidBuggyIPs  *bool    `json:"avoid-buggy-ips"`
	Advertisements []struct {
		AggregationLength   *int64   `json:"aggregation-length"`
		AggregationLengthV6 *int64   `json:"aggregation-length-v6"`
		LocalPref           int64    `json:"localpref"`
		Communities         []string `json:"communities"`
	} `json:"bgp-advertisements"`
}

type oldPeer struct {
	MyASN         int64  `json:"my-asn"`
	PeerASN       int64  `json:"peer-asn"`
	PeerAddress   string `json:"peer-address"`
	SourceAddress string `json:"source-address"`
	PeerPort      int64  `json:"peer-port"`
	HoldTime      string `json:"hold-time"`
	KeepaliveTime string `json:"keepalive-time"`
	RouterID      string `json:"router-id"`
	Password      string `json:"password"`
	BFDProfile    string `json:"bfd-profile"`
	EBGPMultiHop  bool   `json:"ebgp-multihop"`
	NodeSelectors []struct {
		MatchLabels      map[string]string                 `json:"match-labels"`
		MatchExpressions []metav1.LabelSelectorRequirement `json:"match-expressions"`
	} `json:"node-selectors"`
}

type oldBFDProfile struct {
	Name             string `json:"name"`
	ReceiveInterval  *int64 `json:"receive-interval"`
	TransmitInterval *int64 `json:"transmit-interval"`
	DetectMultiplier *int64 `json:"detect-multiplier"`
	EchoInterval     *int64 `json:"echo-interval"`
	EchoMode         *bool  `json:"echo-mode"`
	PassiveMode      *bool  `json:"passive-mode"`
	MinimumTTL       *int64 `json:"minimum-ttl"`
}

// An Origin is where in a ConfigMap an object came from, as in "address-pools[0]".
type Origin string

var oldNames = strings.NewReplacer(
	"aggregationLengthV6", "aggregation-length-v6", "aggregationLength", "aggregation-length", "localPref", "localpref",
	"autoAssign", "auto-assign", "avoidBuggyIPs", "avoid-buggy-ips", "myASN", "my-asn", "peerASN", "peer-asn",
	"peerAddress", "peer-address", "sourceAddress", "source-address", "peerPort", "peer-port", "holdTime", "hold-time",
	"keepaliveTime", "keepalive-time", "routerID", "router-id", "bfdProfile", "bfd-profile", "ebgpMultiHop", "ebgp-multihop",
	"receiveInterval", "receive-interval", "transmitInterval", "transmit-interval", "detectMultiplier", "detect-multiplier", "echoMode", "echo-mode", "minimumTtl", "minimum-ttl",
	"nodeSelectors", "node-selectors", " or dynamicASN", "", " or interface", "", "in a Community", "in bgp-communities",
	"keep the MetalLB objects", "rewrite the ConfigMap as MetalLB objects",
)

// Reword rewrites a problem of the object that came from this origin, with the ConfigMap's paths and field names.
func (at Origin) Reword(p model.Problem) model.Problem {
	_, field, _ := strings.Cut(p.Field, ".")
	if strings.HasPrefix(string(at), "bgp-communities") {
		field = ""
	}
	p.Field, p.Fix = strings.TrimSuffix(string(at)+"."+oldNames.Replace(field), "."), oldNames.Replace(p.Fix)
	return p
}

// AddTo adds the objects that mean what c does. identify gives each its metadata. The problems
// returned, which have no Object, are those that the objects cannot show.
func (c *ConfigMap) AddTo(to *model.MetalLBObjects, identify func(name string, at Origin) metav1.ObjectMeta) (problems []model.Problem) {
	for i, p := range c.Pools {
		problems = append(problems, p.addTo(to, Origin(fmt.Sprintf("address-pools[%d]", i)), identify)...)
	}
	for i, p := range c.Peers {
		meta := identify(fmt.Sprintf("peer%d", i+1), Origin(fmt.Sprintf("peers[%d]", i)))
		to.BGPPeers = append(to.BGPPeers, &metallbv1beta2.BGPPeer{ObjectMeta: meta, Spec: p.spec()})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Communities)) {
		to.Communities = append(to.Communities, &mlb.Community{
			ObjectMeta: identify(name, Origin("bgp-communities."+name)),
			Spec:       mlb.CommunitySpec{Communities: []mlb.CommunityAlias{{Name: name, Value: c.Communities[name]}}},
		})
	}
	for i, p := range c.BFDProfiles {
		to.BFDProfiles = append(to.BFDProfiles, &mlb.BFDProfile{ObjectMeta: identify(p.Name, Origin(fmt.Sprintf("bfd-profiles[%d]", i))), Spec: mlb.BFDProfileSpec{
			ReceiveInterval: p.ReceiveInterval, TransmitInterval: p.TransmitInterval, DetectMultiplier: p.DetectMultiplier,
			EchoInterval: p.EchoInterval, EchoMode: p.EchoMode, PassiveMode: p.PassiveMode, MinimumTTL: p.MinimumTTL,
		}})
	}
	return problems
}

func (p *oldPool) addTo(to *model.MetalLBObjects, at Origin, identify func(string, Origin) metav1.ObjectMeta) []model.Problem {
	fail := func(field, message, fix string) []model.Problem {
		return []model.Problem{{Problem: base.Problem{Field: string(at) + "." + field, Message: message, Fix: fix}}}
	}
	switch {
	case p.Name == "":
		return fail("name", "the pool has no name", "give it one")
	case p.Protocol != mlb.ProtocolLayer2 && p.Protocol != mlb.ProtocolBGP:
		return fail("protocol", fmt.Sprintf("%s is not a protocol", safetext.Quote(p.Protocol)), `write "layer2" or "bgp"`)
	case p.Protocol == mlb.ProtocolLayer2 && len(p.Advertisements) > 0:
		return fail("bgp-advertisements", `it is set, but protocol is "layer2"`, `remove it, or set protocol to "bgp"`)
	}
	to.IPAddressPools = append(to.IPAddressPools, &mlb.IPAddressPool{
		ObjectMeta: identify(p.Name, at),
		Spec:       mlb.IPAddressPoolSpec{Addresses: p.Addresses, AutoAssign: p.AutoAssign, AvoidBuggyIPs: p.AvoidBuggyIPs},
	})
	own := mlb.Coverage{IPAddressPools: []string{p.Name}}
	if p.Protocol == mlb.ProtocolLayer2 {
		to.L2Advertisements = append(to.L2Advertisements, &mlb.L2Advertisement{ObjectMeta: identify(p.Name, at), Spec: mlb.L2AdvertisementSpec{Coverage: own}})
	} else if len(p.Advertisements) == 0 {
		to.BGPAdvertisements = append(to.BGPAdvertisements, &mlb.BGPAdvertisement{ObjectMeta: identify(p.Name, at), Spec: mlb.BGPAdvertisementSpec{Coverage: own}})
	}
	for i, a := range p.Advertisements {
		to.BGPAdvertisements = append(to.BGPAdvertisements, &mlb.BGPAdvertisement{
			ObjectMeta: identify(p.Name, Origin(fmt.Sprintf("%s.bgp-advertisements[%d]", at, i))),
			Spec:       mlb.BGPAdvertisementSpec{Coverage: own, RouteAttributes: mlb.RouteAttributes(a)},
		})
	}
	return nil
}

func (p *oldPeer) spec() metallbv1beta2.BGPPeerSpec {
	s := metallbv1beta2.BGPPeerSpec{
		MyASN: p.MyASN, PeerASN: p.PeerASN, PeerAddress: p.PeerAddress, SourceAddress: p.SourceAddress, PeerPort: p.PeerPort,
		HoldTime: p.HoldTime, KeepaliveTime: p.KeepaliveTime, RouterID: p.RouterID, Password: p.Password,
		BFDProfile: p.BFDProfile, EBGPMultiHop: p.EBGPMultiHop,
	}
	for _, selector := range p.NodeSelectors {
		s.NodeSelectors = append(s.NodeSelectors, metav1.LabelSelector(selector))
	}
	return s
}
