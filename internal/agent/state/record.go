//go:build linux

// Package state keeps the state file, which lets an agent that restarts carry on without the API server.
//
// The file is a stored format: an upgraded agent reads its predecessor's, and so does one that is rolled
// back. So every field has a tag, and fields may be added but never changed.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"purelb/announcer"
	"purelb/bgp"
	"purelb/dhcp"
	"purelb/election"
	"purelb/internal/agent/outbid"
)

const version = 1

// Record is the state file. Each loop owns one section, and replaces it whole.
type Record struct {
	Version int    `json:"version"`
	Node    string `json:"node"`
	// BootID keeps a record from outliving the kernel state that it describes.
	BootID string `json:"bootID"`
	Local  Local  `json:"local"`
	Remote Remote `json:"remote"`
	// Exported holds the learned routes that we have put in the kernel.
	Exported []bgp.KernelRoute `json:"exported,omitempty"`
	// OutageAt is when the API server was last away. kube-proxy may take a while after that to catch up.
	OutageAt time.Time `json:"outageAt,omitzero"`
	// Outbidding is nil in the record of an agent that could not outbid.
	Outbidding *outbid.State `json:"outbidding,omitempty"`
	// DHCP holds the leases, which must be renewed without the API server too.
	DHCP []dhcp.Record `json:"dhcp,omitempty"`

	// Stale is set if the last agent may have failed to record changes. The record then
	// still tells what in the kernel is ours, but not what Services want.
	Stale bool `json:"-"`
}

// Local is the section for local addresses.
type Local struct {
	// Held lists our addresses by link index, for kernels that cannot mark them.
	Held map[int][]netip.Addr `json:"held,omitempty"`
	// Links names the links that may carry local addresses.
	Links []string     `json:"links,omitempty"`
	Named []NamedRange `json:"named,omitempty"`
	// WasDefault lists, by index, the links that have had the default route.
	WasDefault map[int]bool       `json:"routed,omitempty"`
	Settings   *Settings          `json:"settings,omitempty"`
	Election   *election.Snapshot `json:"election,omitempty"`
}

// Settings are those of the node's LBNodeAgent that matter before the API server answers.
type Settings struct {
	ProbeInterval  time.Duration  `json:"probeInterval"`
	MayHurry       bool           `json:"mayHurry,omitempty"`
	MaxARPRate     int            `json:"maxARPRate,omitempty"`
	GARP           GARP           `json:"garp"`
	Address        AddressOptions `json:"address"`
	DummyInterface string         `json:"dummyInterface"`
	// NoRing is set if keepConnections is false.
	NoRing bool `json:"noRing,omitempty"`
}

// NamedRange is the stored form of the model's type of that name.
type NamedRange struct {
	Interfaces []string     `json:"interfaces"`
	First      netip.Addr   `json:"first"`
	Last       netip.Addr   `json:"last"`
	Subnet     netip.Prefix `json:"subnet,omitzero"`
	Gateway    netip.Addr   `json:"gateway,omitzero"`
}

// GARP is the stored form of the model's type of that name.
type GARP struct {
	Enabled      bool          `json:"Enabled"`
	Count        int           `json:"Count"`
	InitialDelay time.Duration `json:"InitialDelay"`
	Interval     time.Duration `json:"Interval"`
}

// AddressOptions is the stored form of the model's type of that name.
type AddressOptions struct {
	Valid         time.Duration `json:"Valid"`
	Preferred     time.Duration `json:"Preferred"`
	NoPrefixRoute bool          `json:"NoPrefixRoute"`
}

// Remote is the section for remote addresses.
type Remote struct {
	Link    string                 `json:"link,omitempty"`
	Options AddressOptions         `json:"options"`
	Held    map[netip.Addr]*Routed `json:"held,omitempty"`
	// BGP has the passwords, without which no session could outlive a restart
	// during an API outage. Only the agent's user can read the file.
	BGP *bgp.Config `json:"bgp,omitempty"`
}

// Routed is how this node draws traffic for an address. It never changes.
type Routed struct {
	// Bits is the address's prefix length on the dummy interface.
	Bits int `json:"bits"`
	// RouteOnly is set if we do not have the address on that interface.
	RouteOnly bool        `json:"routeOnly,omitempty"`
	Routes    []bgp.Route `json:"routes,omitempty"`
}

// Reclaim marks as ours the section's addresses that are still as we left them.
func (l Local) Reclaim(kernel announcer.Kernel) {
	for link, addrs := range l.Held {
		for _, addr := range addrs {
			announcer.Reclaim(kernel, link, netip.PrefixFrom(addr, addr.BitLen()), l.Settings != nil && l.Settings.Address.Valid == 0)
		}
	}
}

// Reclaim marks as ours the section's addresses that are still as we left them.
func (r Remote) Reclaim(kernel announcer.Kernel, links announcer.Links) {
	link := links.Named(r.Link)
	for addr, routed := range r.Held {
		if link != nil && !routed.RouteOnly {
			announcer.Reclaim(kernel, link.Index, netip.PrefixFrom(addr, routed.Bits), r.Options.Valid == 0)
		}
	}
}

// Pacer spaces out the saves of one section. Set Unsaved when the section changes.
type Pacer struct {
	Unsaved   bool
	notBefore time.Time
}

// SaveIfDue returns when to call it again; zero for never. The pause after a save grows with
// the section's number of addresses, so that a change costs the same at any size.
func (p *Pacer) SaveIfDue(addresses int, save func()) time.Time {
	if p.Unsaved && time.Now().Before(p.notBefore) {
		return p.notBefore
	} else if p.Unsaved {
		save()
		p.Unsaved, p.notBefore = false, time.Now().Add(time.Duration(100+addresses)*time.Millisecond)
	}
	return time.Time{}
}

// Path names a node's state file.
func Path(dir, node string) string { return filepath.Join(dir, url.PathEscape(node)+".json") }

// StalePath names the file to which an agent moves a state file that it cannot keep up to date.
func StalePath(path string) string { return path + ".stale" }

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Read returns an empty record with any error. A file from an earlier boot counts as missing.
func Read(path, node string) (Record, error) {
	var r Record
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		r.Stale = true
		data, err = os.ReadFile(StalePath(path))
	}
	if err != nil {
		return Record{}, err
	}
	err = json.Unmarshal(data, &r)
	switch {
	case r.Version > version:
		err = fmt.Errorf("it has version %d, and this program reads version %d", r.Version, version)
	case err != nil:
		err = fmt.Errorf("it is damaged: %w", err)
	case r.Version != version || r.Node != node:
		err = fmt.Errorf("it is not the record of node %s", node)
	case r.BootID == "" || r.BootID != bootID():
		err = fs.ErrNotExist
	default:
		return r, nil
	}
	return Record{}, err
}
