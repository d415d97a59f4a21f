package ucloud

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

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

// sealed is a record as its annotation holds it. Whoever can edit a Service can
// write the annotation, so only the seal shows that we wrote it.
type sealed struct {
	marks.CloudRecord

	Seal []byte `json:"seal"`
}

// seal is keyed by the private key, whose holder can change the cloud anyway.
func (s settings) seal(r marks.CloudRecord) []byte {
	text, _ := json.Marshal(r) // A record always encodes.
	mac := hmac.New(sha256.New, []byte(s.privateKey))
	mac.Write(append([]byte(recordAnnotation), text...))
	return mac.Sum(nil)
}

// wrote reports whether the Service's record was sealed with the current key.
func (s settings) wrote(svc *corev1.Service) bool {
	var stored sealed
	return json.Unmarshal([]byte(svc.Annotations[recordAnnotation]), &stored) == nil && hmac.Equal(stored.Seal, s.seal(stored.CloudRecord))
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
	p.rec.EIP = marks.CloudResource{}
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
		p.rec = marks.CloudRecord{EIP: p.rec.EIP}
	case p.rec.Origin != marks.OriginNamed:
		p.rec.Origin = marks.OriginFound
	}
	return nil, nil
}

// madeForService reports whether a resource was made for this Service, even if it has been given up since.
func (p *pass) madeForService(m cloudMarks) bool {
	return m.of(p.svc.UID) || m.remark == keptMarks(p.svc).remark
}
