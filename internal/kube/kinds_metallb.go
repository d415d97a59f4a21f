package kube

import (
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
)

// MetalLB's kinds, each in the version that MetalLB's own CRDs store. Reading another version would
// call MetalLB's conversion webhook, which is gone once MetalLB is.
var (
	IPAddressPools    = Custom[mlb.IPAddressPool](mlb.Group, mlb.Version, "ipaddresspools", "IPAddressPool")
	AddressPools      = Custom[mlb.AddressPool](mlb.Group, mlb.Version, "addresspools", "AddressPool")
	L2Advertisements  = Custom[mlb.L2Advertisement](mlb.Group, mlb.Version, "l2advertisements", "L2Advertisement")
	BGPAdvertisements = Custom[mlb.BGPAdvertisement](mlb.Group, mlb.Version, "bgpadvertisements", "BGPAdvertisement")
	Communities       = Custom[mlb.Community](mlb.Group, mlb.Version, "communities", "Community")
	BFDProfiles       = Custom[mlb.BFDProfile](mlb.Group, mlb.Version, "bfdprofiles", "BFDProfile")
	BGPPeers          = Custom[metallbv1beta2.BGPPeer](mlb.Group, metallbv1beta2.Version, "bgppeers", "BGPPeer")
)
