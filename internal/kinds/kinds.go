// Package kinds says where the custom resources that we serve live in the API.
package kinds

import (
	"purelb/crds/bgpv1"
	"purelb/crds/kaasv1alpha1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/crds/purelbv2"
	"purelb/internal/kube"
)

// PureLB's and k8gobgp's kinds.
var (
	ServiceGroups = kube.Custom[purelbv2.ServiceGroup](purelbv2.Group, purelbv2.Version, "servicegroups", "ServiceGroup")
	LBNodeAgents  = kube.Custom[purelbv2.LBNodeAgent](purelbv2.Group, purelbv2.Version, "lbnodeagents", "LBNodeAgent")

	BGPConfigurations = kube.Custom[bgpv1.BGPConfiguration](bgpv1.Group, bgpv1.Version, "configs", "BGPConfiguration")
	BGPNodeStatuses   = kube.Custom[bgpv1.BGPNodeStatus](bgpv1.Group, bgpv1.Version, "bgpnodestatuses", "BGPNodeStatus")
)

// MetalLB's kinds, each in the version that MetalLB's own CRDs store. Reading another version would
// call MetalLB's conversion webhook, which is gone once MetalLB is.
var (
	IPAddressPools    = kube.Custom[mlb.IPAddressPool](mlb.Group, mlb.Version, "ipaddresspools", "IPAddressPool")
	AddressPools      = kube.Custom[mlb.AddressPool](mlb.Group, mlb.Version, "addresspools", "AddressPool")
	L2Advertisements  = kube.Custom[mlb.L2Advertisement](mlb.Group, mlb.Version, "l2advertisements", "L2Advertisement")
	BGPAdvertisements = kube.Custom[mlb.BGPAdvertisement](mlb.Group, mlb.Version, "bgpadvertisements", "BGPAdvertisement")
	Communities       = kube.Custom[mlb.Community](mlb.Group, mlb.Version, "communities", "Community")
	BFDProfiles       = kube.Custom[mlb.BFDProfile](mlb.Group, mlb.Version, "bfdprofiles", "BFDProfile")
	BGPPeers          = kube.Custom[metallbv1beta2.BGPPeer](mlb.Group, metallbv1beta2.Version, "bgppeers", "BGPPeer")
)

// MetalLBConfigs are what a management cluster propagates to the clusters that it manages.
var MetalLBConfigs = kube.Custom[kaasv1alpha1.MetalLBConfig](kaasv1alpha1.Group, kaasv1alpha1.Version, "metallbconfigs", "MetalLBConfig")
