// Package metallbv1beta2 declares MetalLB's BGPPeer, the only kind that has
// this version.
//
// +groupName=metallb.io
// +versionName=v1beta2
package metallbv1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Version is the API version of this package's kind, in the group metallb.io.
const Version = "v1beta2"

// BGPPeer is a router that nodes open a BGP session to.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.spec.peerAddress`
// +kubebuilder:printcolumn:name="ASN",type=integer,JSONPath=`.spec.peerASN`
// +kubebuilder:printcolumn:name="Multi Hops",type=boolean,JSONPath=`.spec.ebgpMultiHop`
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the session.
	Spec BGPPeerSpec `json:"spec"`
	// Status is always empty. BGPNodeStatus objects show the sessions.
	// +optional
	Status BGPPeerStatus `json:"status,omitzero"`
}

// BGPPeerStatus is empty. It exists because exported files carry "status: {}".
type BGPPeerStatus struct{}

// BGPPeerSpec describes a BGP session.
type BGPPeerSpec struct {
	// MyASN is the nodes' AS number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	MyASN int64 `json:"myASN"`
	// PeerASN is the router's AS number. Set this or dynamicASN.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	// +optional
	PeerASN int64 `json:"peerASN,omitempty"`
	// DynamicASN stands in for peerASN: internal is our own AS, and external
	// is any other.
	// +kubebuilder:validation:Enum=internal;external
	// +optional
	DynamicASN string `json:"dynamicASN,omitempty"`
	// LocalASN is shown to this router in place of myASN.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	// +optional
	LocalASN int64 `json:"localASN,omitempty"`
	// PeerAddress is the router's address. Set this or interface.
	// +optional
	PeerAddress string `json:"peerAddress,omitempty"`
	// Interface is the link of an unnumbered session, which runs between IPv6
	// link-local addresses.
	// +optional
	Interface string `json:"interface,omitempty"`
	// SourceAddress is the node's address to connect from.
	// +optional
	SourceAddress string `json:"sourceAddress,omitempty"`
	// PeerPort is the router's TCP port; 179 if absent.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	// +optional
	PeerPort int64 `json:"peerPort,omitempty"`
	// HoldTime is how long a silent session lives, such as 9s. If absent it is
	// three times keepaliveTime, or else 90s.
	// +optional
	HoldTime string `json:"holdTime,omitempty"`
	// KeepaliveTime is the gap between keepalives; a third of holdTime if absent.
	// +optional
	KeepaliveTime string `json:"keepaliveTime,omitempty"`
	// ConnectTime is the gap between attempts to connect, in whole seconds.
	// +optional
	ConnectTime string `json:"connectTime,omitempty"`
	// RouterID is the nodes' BGP identifier; each node's IPv4 address if absent.
	// +optional
	RouterID string `json:"routerID,omitempty"`
	// NodeSelectors lets only the nodes that match any of these connect.
	// +optional
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
	// Password is the TCP MD5 key, in the clear. Prefer passwordSecret.
	// +optional
	Password string `json:"password,omitempty"`
	// PasswordSecret names the Secret whose key "password" is the TCP MD5 key.
	// +optional
	PasswordSecret SecretReference `json:"passwordSecret,omitzero"`
	// BFDProfile names the BFDProfile whose timers the session's BFD uses.
	// +optional
	BFDProfile string `json:"bfdProfile,omitempty"`
	// EBGPMultiHop allows an eBGP router that is several hops away.
	// +optional
	EBGPMultiHop bool `json:"ebgpMultiHop,omitempty"`
	// EnableGracefulRestart asks the router to keep our routes while an agent
	// restarts.
	// +optional
	EnableGracefulRestart *bool `json:"enableGracefulRestart,omitempty"`
	// VRF is the host VRF device that the session runs in.
	// +optional
	VRF string `json:"vrf,omitempty"`
	// DisableMP keeps each address family on a session of that family, which
	// is also the default.
	// +optional
	DisableMP bool `json:"disableMP,omitempty"`
	// DualStackAddressFamily sends IPv4 and IPv6 routes over this one session.
	// +optional
	DualStackAddressFamily bool `json:"dualStackAddressFamily,omitempty"`
}

// SecretReference names a Secret.
type SecretReference struct {
	// Name is the Secret's name.
	// +optional
	Name string `json:"name,omitempty"`
	// Namespace, if given, must be the BGPPeer's own.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}
