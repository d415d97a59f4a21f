package ulbsim

import "time"

// createTime is a time as the API gives it. The SDK reads it into an int, which on 32 bits cannot hold the zero time.
func createTime(t time.Time) int64 { return max(t.Unix(), 0) }

// reply is any response. Fields have the API's names.
type reply struct {
	Action     string
	RetCode    int
	Message    string `json:",omitempty"`
	TotalCount int    `json:",omitempty"`

	ULBID          string `json:"ULBId,omitempty"`
	VServerID      string `json:"VServerId,omitempty"`
	BackendID      string `json:"BackendId,omitempty"`
	LoadBalancerID string `json:"LoadBalancerId,omitempty"`
	ListenerID     string `json:"ListenerId,omitempty"`

	DataSet       []dataView     `json:",omitempty"`
	LoadBalancers []albView      `json:",omitempty"`
	Listeners     []listenerView `json:",omitempty"`
	Targets       []targetView   `json:",omitempty"`
	EIPSet        []eipView      `json:",omitempty"`
	UHostSet      []hostView     `json:",omitempty"`
}

// dataView is a ULB or a VServer: both come in a field named DataSet.
type dataView struct {
	*ulbView
	*vserverView
}

type ulbView struct {
	ID                                           string `json:"ULBId"`
	VPC                                          string `json:"VPCId"`
	Subnet                                       string `json:"SubnetId"`
	Name, Remark, ULBType, ListenType, PrivateIP string
	CreateTime                                   int64
	IPSet                                        []boundView
	FirewallSet                                  []firewallView
}

type boundView struct {
	ID  string `json:"EIPId"`
	EIP string
}

type firewallView struct {
	ID string `json:"FirewallId"`
}

type vserverView struct {
	ID                                                              string `json:"VServerId"`
	VServerName, Protocol, Method, PersistenceType, PersistenceInfo string
	MonitorType, Domain, Path, RequestMsg, ResponseMsg              string
	FrontendPort, ClientTimeout, EnableCompression                  int
	EnableHTTP2, ForwardPort                                        int
	SecurityPolicy                                                  struct {
		ID string `json:"SecurityPolicyId"`
	}
	SSLSet     []certView
	BackendSet []backendView
}

type certView struct {
	ID        string `json:"SSLId"`
	IsDefault bool   `json:",omitempty"`
}

type backendView struct {
	ID                      string `json:"BackendId"`
	Resource                string `json:"ResourceId"`
	ResourceType, PrivateIP string
	// Status is 1, unhealthy: nothing ever passes a check here.
	Port, Status int
}

type albView struct {
	ID                             string `json:"LoadBalancerId"`
	VPC                            string `json:"VPCId"`
	Subnet                         string `json:"SubnetId"`
	Name, Remark, Type, ChargeType string
	CreateTime                     int64
	IPInfos                        []ipView
}

type ipView struct {
	ID              string `json:"Id"`
	IP, AddressType string
}

type listenerView struct {
	ID                                                string `json:"ListenerId"`
	Name, ListenerProtocol, Scheduler                 string
	ListenerPort, IdleTimeout                         int
	CompressionEnabled, HTTP2Enabled, RedirectEnabled bool
	RedirectPort                                      int
	SecurityPolicy                                    string `json:"SecurityPolicyId"`
	TargetProtocol                                    string
	HealthCheckConfig                                 struct {
		Enabled            bool
		Type, Domain, Path string
		CheckTuning
	}
	StickinessConfig struct {
		Enabled          bool
		Type, CookieName string
	}
	Certificates []certView
	Targets      []targetView
}

type targetView struct {
	ID                       string `json:"Id"`
	Resource                 string `json:"ResourceId"`
	ResourceType, ResourceIP string
	Port                     int
}

type eipView struct {
	ID                                        string `json:"EIPId"`
	Name, Remark, Status, PayMode, ChargeType string
	Bandwidth                                 int
	CreateTime                                int64
	EIPAddr                                   []addrView
	Resource                                  struct{ ResourceID string }
	ShareBandwidthSet                         struct {
		ID string `json:"ShareBandwidthId"`
	}
}

type addrView struct{ IP, OperatorName string }

type hostView struct {
	ID    string `json:"UHostId"`
	IPSet []hostIPView
}

type hostIPView struct{ IP, Type string }
