package ucloud

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/model/marks"
)

const (
	recordAnnotation = marks.AnnotationCloudRecord
	recordVersion    = 1

	// provisionedAnnotation names the load balancer that was made for the Service, as UK8S's own plugin does.
	provisionedAnnotation = annotationPrefix + annProvisioned

	// finalizer is the one that UK8S's own plugin uses, so adopted Services
	// are not left with a finalizer that nobody removes.
	finalizer = marks.CloudFinalizer
)

// Kind is a kind of cloud load balancer.
type Kind string

// The kinds of load balancer.
const (
	ULB4 Kind = "ULB4"
	ULB7 Kind = "ULB7"
	ALB  Kind = "ALB"
)

// origin says how a Service came by its load balancer.
type origin string

const (
	made  origin = "made"  // Created for this Service, and deleted with it.
	named origin = "named" // The user's, from the id annotation.
	found origin = "found" // Matched by address alone, so it may be a user's.
	kept  origin = "kept"  // Made, then given up when the Service left the cloud.
)

// record is what a pass must remember across a crash. It lives on the Service.
type record struct {
	Version int `json:"version"`
	// UID tells our record from one that was copied with a manifest.
	UID types.UID `json:"uid"`
	// Scope is the region and project. In another, every lookup would say "absent".
	Scope    string  `json:"scope,omitempty"`
	Kind     Kind    `json:"kind,omitempty"`
	Internal bool    `json:"internal,omitempty"`
	Origin   origin  `json:"tenure,omitempty"`
	LB       tracked `json:"lb,omitzero"`
	// EIP is the address that is ours to release. A user's is never recorded.
	EIP tracked `json:"eip,omitzero"`
	// ListenerRequested is when we last asked for a listener that no read has shown yet.
	// It is kept only for a load balancer that outlives the Service.
	ListenerRequested time.Time `json:"listening,omitzero"`
	// ListenerRetried means that the listener was asked for twice, so a call may still be
	// under way after the listener shows.
	ListenerRetried bool `json:"relistened,omitempty"`
	// Direct and RemoveCordoned are the last good values of the annotations that choose the backends.
	Direct         bool `json:"direct,omitempty"`
	RemoveCordoned bool `json:"removeCordoned,omitempty"`
}

// tracked follows one billed resource through its life.
type tracked struct {
	ID string `json:"id,omitempty"`
	// Creating is when a create with an unknown outcome was sent.
	Creating time.Time `json:"creating,omitzero"`
	// Missing is when a complete listing first lacked the resource.
	Missing time.Time `json:"missing,omitzero"`
	// Deleting means that we asked for its removal, so absence needs no second look.
	Deleting bool `json:"deleting,omitempty"`
	// Quantity is the number of periods bought, which the cloud does not report.
	Quantity int `json:"quantity,omitempty"`
	// Subnet is the one that a load balancer was made in, if the cloud does not report it.
	Subnet string `json:"subnet,omitempty"`
}

// readRecord returns the Service's own record. A damaged or copied one counts
// as none, which is safe because the marks in the cloud lead to the same resources.
func readRecord(svc *corev1.Service) (record, bool) {
	var r record
	if json.Unmarshal([]byte(svc.Annotations[recordAnnotation]), &r) != nil || r.UID != svc.UID {
		return record{}, false
	}
	return r, true
}

func isALB(id string) bool { return strings.HasPrefix(id, "alb-") }

// sealed is a record as its annotation holds it. Whoever can edit a Service can
// write the annotation, so only the seal shows that we wrote it.
type sealed struct {
	record

	Seal []byte `json:"seal"`
}

// seal is keyed by the private key, whose holder can change the cloud anyway.
func (s settings) seal(r record) []byte {
	text, _ := json.Marshal(r) // A record always encodes.
	mac := hmac.New(sha256.New, []byte(s.privateKey))
	mac.Write(append([]byte(recordAnnotation), text...))
	return mac.Sum(nil)
}

// wrote reports whether the Service's record was sealed with the current key.
func (s settings) wrote(svc *corev1.Service) bool {
	var stored sealed
	return json.Unmarshal([]byte(svc.Annotations[recordAnnotation]), &stored) == nil && hmac.Equal(stored.Seal, s.seal(stored.record))
}

// verifyRecord checks a record that was edited, or sealed with an earlier key, and drops each claim
// that the marks in the cloud contradict. It must come before any save, which would seal those claims.
// A resource that no listing shows stays on record, since a new one can be unlisted for minutes.
func (p *pass) verifyRecord(ctx context.Context) error {
	if p.cloud.wrote(p.svc) {
		return nil
	}
	lb, err := p.verifyBalancer(ctx)
	if err != nil || p.rec.EIP.ID == "" {
		return err
	}
	e, err := p.cloud.eip(ctx, p.rec.EIP.ID)
	if err != nil || e == nil || p.madeForService(e.cloudMarks) {
		return err
	}
	p.rec.EIP = tracked{}
	if lb != nil {
		p.rec.EIP.ID, err = p.adoptedEIP(ctx, lb)
	}
	return err
}

// verifyBalancer returns the recorded load balancer if its marks show it to be ours.
func (p *pass) verifyBalancer(ctx context.Context) (*balancer, error) {
	if p.rec.LB.ID == "" {
		return nil, nil
	}
	lb, err := p.cloud.balancer(ctx, p.rec.LB.ID)
	if err != nil || lb == nil || p.madeForService(lb.cloudMarks) {
		return lb, err
	}
	switch on, err := p.isOn(ctx, lb); {
	case err != nil:
		return nil, err
	case !on:
		p.rec = record{EIP: p.rec.EIP}
	case p.rec.Origin != named:
		p.rec.Origin = found
	}
	return nil, nil
}

// madeForService reports whether a resource was made for this Service, even if it has been given up since.
func (p *pass) madeForService(m cloudMarks) bool {
	return m.of(p.svc.UID) || m.remark == keptMarks(p.svc).remark
}
