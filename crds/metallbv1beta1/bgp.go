package metallbv1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/metallbv1beta2"
)

// BGPPeer is a router that nodes open a BGP session to. This version has the
// fields of v1beta2, so that the API server converts it without a webhook.
//
// +kubebuilder:object:root=true
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the session.
	Spec metallbv1beta2.BGPPeerSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status NoStatus `json:"status,omitzero"`
}

// Community gives names to BGP communities, for advertisements to use.
//
// +kubebuilder:object:root=true
type Community struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the aliases.
	// +optional
	Spec CommunitySpec `json:"spec,omitzero"`
	// Status is always empty.
	// +optional
	Status NoStatus `json:"status,omitzero"`
}

// CommunitySpec holds community aliases.
type CommunitySpec struct {
	// Communities lists the aliases. No two Community objects may define the
	// same name.
	// +optional
	Communities []CommunityAlias `json:"communities,omitempty"`
}

// CommunityAlias is a name for one community.
type CommunityAlias struct {
	// Name is what an advertisement writes in place of the value.
	Name string `json:"name"`
	// Value is A:B (16 bits each) or large:A:B:C (32 bits each).
	Value string `json:"value"`
}

// BFDProfile holds BFD timers, for the BGPPeers that name it.
//
// +kubebuilder:object:root=true
type BFDProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the timers.
	// +optional
	Spec BFDProfileSpec `json:"spec,omitzero"`
	// Status is always empty.
	// +optional
	Status NoStatus `json:"status,omitzero"`
}

// BFDProfileSpec holds BFD timers.
type BFDProfileSpec struct {
	// ReceiveInterval is the shortest gap between received packets, in ms.
	// +optional
	ReceiveInterval *int64 `json:"receiveInterval,omitempty"`
	// TransmitInterval is the shortest gap between sent packets, in ms.
	// +optional
	TransmitInterval *int64 `json:"transmitInterval,omitempty"`
	// DetectMultiplier is the number of lost packets that ends a session.
	// +optional
	DetectMultiplier *int64 `json:"detectMultiplier,omitempty"`
	// EchoInterval is the shortest gap between echo packets, in ms.
	// +optional
	EchoInterval *int64 `json:"echoInterval,omitempty"`
	// EchoMode is not supported: the session runs without echo packets, and says so.
	// +optional
	EchoMode *bool `json:"echoMode,omitempty"`
	// PassiveMode leaves the first packet to the peer.
	// +optional
	PassiveMode *bool `json:"passiveMode,omitempty"`
	// MinimumTTL is the lowest TTL that a multi-hop session accepts.
	// +optional
	MinimumTTL *int64 `json:"minimumTtl,omitempty"`
}
