package netbox

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"purelb/internal/base/safetext"
)

// Service names the user of an address.
type Service struct {
	UID       string
	Namespace string
	Name      string
}

// Record is a NetBox IP address that this cluster has marked.
type Record struct {
	ID int64
	// Address is the host address, with the mask of its network.
	Address netip.Prefix
	// ServiceUID is the Service that the marker names.
	ServiceUID string
}

const (
	statusActive   = "active"
	statusReserved = "reserved"
	maxDescription = 200
)

// record is what we read of an IP address object.
type record struct {
	ID      int64        `json:"id"`
	Address netip.Prefix `json:"address"`
	Status  struct {
		Value string `json:"value"`
	} `json:"status"`
	Tenant      *tenant `json:"tenant"`
	VRF         *vrf    `json:"vrf"`
	AssignedID  int64   `json:"assigned_object_id"`
	Description string  `json:"description"`
	Comments    string  `json:"comments"`
	LastUpdated string  `json:"last_updated"`
}

// recordFields asks NetBox 4 for just the above. NetBox 3.7 ignores it.
const recordFields = "id,address,status,tenant,vrf,assigned_object_id,description,comments,last_updated"

type tenant struct {
	Slug string `json:"slug"`
}

type vrf struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	RD   string `json:"rd"`
}

// id is 0 for the global table.
func (v *vrf) id() int64 {
	if v == nil {
		return 0
	}
	return v.ID
}

// change is the body of a write. What is unset stays as it is.
type change struct {
	Address     netip.Prefix `json:"address,omitzero"`
	VRF         int64        `json:"vrf,omitzero"`
	Tenant      *tenant      `json:"tenant,omitzero"`
	Status      string       `json:"status,omitzero"`
	Description *string      `json:"description,omitzero"`
	Comments    *string      `json:"comments,omitzero"`
}

// shownBy reports whether r is the result of c. NetBox answers 200 to a write
// whose body a proxy has lost.
func (c change) shownBy(r record) bool {
	return r.ID != 0 && r.Address.IsValid() &&
		(c.Status == "" || c.Status == r.Status.Value) &&
		(c.Description == nil || *c.Description == r.Description)
}

func (r record) addr() netip.Addr { return r.Address.Addr() }

func (r record) active() bool { return r.Status.Value == statusActive }

func (r record) path() string { return addressesPath + strconv.FormatInt(r.ID, 10) + "/" }

func (r record) public() Record {
	return Record{ID: r.ID, Address: r.Address, ServiceUID: r.marker().service}
}

// String says what state the record is in, for messages.
func (r record) String() string {
	text := fmt.Sprintf("record %d (%s) has status %s", r.ID, r.Address, safetext.Quote(r.Status.Value))
	if r.Tenant == nil {
		text += ", no tenant"
	} else {
		text += ", tenant " + safetext.Quote(r.Tenant.Slug)
	}
	if r.VRF != nil {
		text += ", VRF " + safetext.Quote(r.VRF.Name)
	}
	if r.AssignedID != 0 {
		text += ", an interface"
	}
	return text + fmt.Sprintf(" and description %q", safetext.Clip(r.Description, maxDescription))
}

// marker is the claim in a description:
//
//	lb/<cluster>/<Service UID>/<origin><nonce> <namespace>/<name>
//
// The origin letter also versions the format: a description that starts like a
// marker but has another letter is left alone.
type marker struct {
	cluster string
	service string
	origin  byte
}

const (
	originReserved = 'r' // We took a reserved record, and will put it back.
	originCreated  = 'c' // We created the record, and will delete it.
)

// marker returns the zero value if r's description is no marker of any cluster.
func (r record) marker() marker {
	word, _, _ := strings.Cut(r.Description, " ")
	parts := strings.Split(word, "/")
	if len(parts) != 4 || parts[0] != "lb" || parts[3] == "" {
		return marker{}
	}
	return marker{cluster: parts[1], service: parts[2], origin: parts[3][0]}
}

// ours reports whether r has this cluster's marker.
func (p *Pool) ours(r record) bool {
	m := r.marker()
	return m.cluster == p.cluster && (m.origin == originReserved || m.origin == originCreated)
}

// foreign reports whether r has a marker that is not this cluster's.
func (p *Pool) foreign(r record) bool { return r.marker() != marker{} && !p.ours(r) }

// newMarker never returns the same text twice, so a delayed write that was
// guarded by an earlier marker finds no match.
func (p *Pool) newMarker(svc Service, origin byte) *string {
	text := fmt.Sprintf("lb/%s/%s/%c%s %s/%s", p.cluster, svc.UID, origin, strings.ToLower(rand.Text()[:8]), svc.Namespace, svc.Name)
	return new(text[:min(len(text), maxDescription)])
}

// The marker displaces the site's own description, which waits in a line of
// the comments until the record is released.
const savedLabel = "Description before purelb took this address: "

func saveDescription(comments, description string) string {
	return strings.TrimSpace(comments + "\n\n" + savedLabel + strconv.Quote(description))
}

// restoreDescription undoes saveDescription.
func restoreDescription(comments string) (rest, description string) {
	at := strings.LastIndex(comments, savedLabel)
	if at < 0 {
		return comments, ""
	}
	line, after, _ := strings.Cut(comments[at+len(savedLabel):], "\n")
	description, err := strconv.Unquote(strings.TrimSpace(line))
	if err != nil {
		return comments, ""
	}
	return strings.TrimSpace(strings.TrimSuffix(comments[:at], "\n") + after), description
}
