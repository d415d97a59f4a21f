package bgpv1

// NetlinkImport chooses the interfaces whose addresses are advertised.
type NetlinkImport struct {
	// Enabled must be true for anything to be advertised.
	Enabled *bool `json:"enabled,omitempty"`
	// InterfaceList holds names, or globs such as eth*. Empty means the addresses of remote pools.
	InterfaceList []string `json:"interfaceList,omitempty"`
	// Vrf is not supported: with it, nothing is imported.
	Vrf string `json:"vrf,omitempty"`
}

// NetlinkExport installs learned routes in the kernel.
type NetlinkExport struct {
	// Enabled turns the export on. Turning it off removes the routes.
	Enabled bool `json:"enabled,omitempty"`
	// DampeningInterval is the delay, in milliseconds, that absorbs flaps. The default is 100.
	DampeningInterval int64 `json:"dampeningInterval,omitempty"`
	// RouteProtocol is the kernel's protocol number for the routes. The default is 186 (bgp).
	RouteProtocol int32 `json:"routeProtocol,omitempty"`
	// Rules choose routes and tables. With none, every route goes to the main table.
	Rules []ExportRule `json:"rules,omitempty"`
}

// ExportRule installs some learned routes in one kernel table.
type ExportRule struct {
	// Name is a label.
	Name string `json:"name"`
	// Vrf is not supported: a rule that sets it is left out. Use tableId.
	Vrf string `json:"vrf,omitempty"`
	// TableID is the kernel table. 0 is the main table.
	TableID int32 `json:"tableId,omitempty"`

	ExportFilter `json:",inline"`
}

// ExportFilter chooses the routes to install, and how.
type ExportFilter struct {
	// CommunityList chooses the routes that have any of these communities.
	// With neither list, every route is chosen.
	// +kubebuilder:validation:items:Pattern=`^\d{1,5}:\d{1,5}$`
	CommunityList []string `json:"communityList,omitempty"`
	// LargeCommunityList chooses the routes that have any of these large communities.
	// +kubebuilder:validation:items:Pattern=`^\d+:\d+:\d+$`
	LargeCommunityList []string `json:"largeCommunityList,omitempty"`
	// Metric is the priority of the kernel route. The default is 20.
	Metric int64 `json:"metric,omitempty"`
	// ValidateNexthop skips routes whose next hop is unreachable. The default is true.
	ValidateNexthop *bool `json:"validateNexthop,omitempty"`
}

// VRF is accepted so that existing objects apply, and has no effect.
type VRF struct {
	// Name is the name of the VRF.
	Name string `json:"name"`
	// Rd is the route distinguisher.
	Rd string `json:"rd,omitempty"`
	// ImportRt holds the route targets to import.
	ImportRt []string `json:"importRt,omitempty"`
	// ExportRt holds the route targets to export.
	ExportRt []string `json:"exportRt,omitempty"`
	// NetlinkImport chooses the interfaces to import into the VRF.
	NetlinkImport *VRFImport `json:"netlinkImport,omitempty"`
	// NetlinkExport chooses the kernel VRF that gets the routes.
	NetlinkExport *VRFExport `json:"netlinkExport,omitempty"`
}

// VRFImport is the import setting of a VRF.
type VRFImport struct {
	// Enabled turns the import on.
	Enabled bool `json:"enabled,omitempty"`
	// InterfaceList holds names or globs.
	InterfaceList []string `json:"interfaceList,omitempty"`
}

// VRFExport is the export setting of a VRF.
type VRFExport struct {
	// Enabled turns the export on.
	Enabled bool `json:"enabled,omitempty"`
	// LinuxVrf is the kernel VRF device.
	LinuxVrf string `json:"linuxVrf,omitempty"`
	// LinuxTableID is the kernel table.
	LinuxTableID int32 `json:"linuxTableId,omitempty"`

	ExportFilter `json:",inline"`
}
