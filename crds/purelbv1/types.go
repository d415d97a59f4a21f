// Package purelbv1 declares purelb.io/v1, the API of PureLB v0.14 and earlier.
// It is only ever read, to be converted: no CRD is generated or installed for it.
//
// +kubebuilder:skip
package purelbv1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// APIVersion is the apiVersion of these kinds.
const APIVersion = "purelb.io/v1"

// ServiceGroup is a set of addresses for Services.
type ServiceGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec ServiceGroupSpec `json:"spec"`
}

// ServiceGroupSpec says where the addresses come from. Local wins over Netbox.
type ServiceGroupSpec struct {
	Local  *Local  `json:"local"`
	Netbox *Netbox `json:"netbox"`
}

// Local lists ranges, on the nodes' subnets and routed alike.
type Local struct {
	// Pool is the oldest form: one range, of either family.
	Pool `json:",inline"`

	V4Pools []Pool `json:"v4pools"`
	V4Pool  *Pool  `json:"v4pool"`
	V6Pools []Pool `json:"v6pools"`
	V6Pool  *Pool  `json:"v6pool"`
}

// Pool is one range of addresses.
type Pool struct {
	Pool   string `json:"pool"`
	Subnet string `json:"subnet"`
	// Aggregation is "default" or a prefix length, such as "/32".
	Aggregation *intstr.IntOrString `json:"aggregation"`
}

// Netbox takes addresses from a NetBox server.
type Netbox struct {
	URL         string              `json:"url"`
	Tenant      string              `json:"tenant"`
	Aggregation *intstr.IntOrString `json:"aggregation"`
}

// LBNodeAgent configures the agents.
type LBNodeAgent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec LBNodeAgentSpec `json:"spec"`
}

// LBNodeAgentSpec holds the agents' settings.
type LBNodeAgentSpec struct {
	Local *AgentSettings `json:"local"`
}

// AgentSettings say how addresses are announced.
type AgentSettings struct {
	// LocalInt is localInterface in v2.
	LocalInt string `json:"localint"`
	// ExtLBInt is dummyInterface in v2.
	ExtLBInt string `json:"extlbint"`
	// SendGARP is garpConfig.enabled in v2.
	SendGARP *bool `json:"sendgarp"`
	// AddressConfig came with v0.14, and is the same in v2.
	AddressConfig *AddressConfig `json:"addressConfig"`
}

// AddressConfig sets how addresses are added to each kind of interface.
type AddressConfig struct {
	LocalInterface *AddressOptions `json:"localInterface"`
	DummyInterface *AddressOptions `json:"dummyInterface"`
}

// AddressOptions are the lifetimes, in seconds, and flags of an address.
type AddressOptions struct {
	ValidLifetime     *int  `json:"validLifetime"`
	PreferredLifetime *int  `json:"preferredLifetime"`
	NoPrefixRoute     *bool `json:"noPrefixRoute"`
}
