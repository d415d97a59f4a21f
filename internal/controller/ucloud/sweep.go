package ucloud

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// orphanAge is how old a free EIP with no Service must be to be released.
const orphanAge = 10 * time.Minute

// sweep looks for this cluster's marks on what no record names: the result of
// a create that landed very late, or of a finalizer removed by hand. It returns
// the keys of the Services that still exist and have such a duplicate.
func (c *Controller) sweep(ctx context.Context) (duplicated []string, _ error) {
	cloud, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	balancers, err := cloud.balancers(ctx)
	if err != nil {
		return nil, err
	}
	eips, err := cloud.eips(ctx, "")
	if err != nil {
		return nil, err
	}
	living := byUID(c.cluster.services())
	// orphaned reports whether a resource of this cluster has lost its Service. It also fills duplicated.
	orphaned := func(m cloudMarks, id string) bool {
		if !m.inCluster(cloud.cluster) || m.owner() == "" {
			return false
		}
		svc, ok := living[m.owner()]
		if ok {
			if r, _ := marks.ReadCloudRecord(svc); r.LB.ID != id && r.EIP.ID != id {
				duplicated = append(duplicated, kube.Key(svc))
			}
		}
		return !ok
	}
	balancers = slices.DeleteFunc(balancers, func(lb *balancer) bool { return !orphaned(lb.cloudMarks, lb.id) })
	for _, lb := range balancers {
		c.log.Warn("a load balancer's Service is gone; delete it in the console unless you meant to keep it", zap.String("id", lb.id), zap.String("name", lb.name))
	}
	c.orphans.Set(float64(len(balancers)))
	eips = slices.DeleteFunc(eips, func(e *eip) bool {
		return !orphaned(e.cloudMarks, e.id) || !e.free() || c.now().Sub(e.created) < orphanAge
	})
	return duplicated, c.releaseOrphans(ctx, cloud, eips)
}

// releaseOrphans asks the API server first, because a cache may be behind.
func (c *Controller) releaseOrphans(ctx context.Context, cloud *cloud, eips []*eip) error {
	if len(eips) == 0 {
		return nil
	}
	services, err := c.cluster.listServices(ctx)
	if err != nil {
		return err
	}
	living := byUID(services)
	var errs []error
	for _, e := range base.Filter(eips, func(e *eip) bool { return living[e.owner()] == nil }) {
		if err := cloud.releaseEIP(ctx, e.id); err != nil {
			errs = append(errs, err)
			continue
		}
		c.log.Info("released an EIP whose Service is gone", zap.String("id", e.id), zap.Stringer("address", e.addr))
	}
	return errors.Join(errs...)
}

func byUID(services []*corev1.Service) map[types.UID]*corev1.Service {
	m := make(map[types.UID]*corev1.Service, len(services))
	for _, svc := range services {
		m[svc.UID] = svc
	}
	return m
}

// removeDuplicates deletes what has the Service's UID, is not on its record, and is unused.
func (p *pass) removeDuplicates(ctx context.Context) error {
	if !p.audit {
		return nil
	}
	balancers, err := p.cloud.balancers(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, lb := range balancers {
		if lb.of(p.svc.UID) && lb.id != p.rec.LB.ID {
			errs = append(errs, p.removeDuplicate(ctx, lb))
		}
	}
	eips, err := p.cloud.eips(ctx, "")
	if err != nil {
		return errors.Join(append(errs, err)...)
	}
	for _, e := range base.Filter(eips, func(e *eip) bool { return e.of(p.svc.UID) && e.id != p.rec.EIP.ID && e.free() }) {
		if err := p.cloud.releaseEIP(ctx, e.id); err != nil {
			errs = append(errs, err)
			continue
		}
		p.inform(reasonDeleted, "released the duplicate EIP %s", e.id)
	}
	return errors.Join(errs...)
}

func (p *pass) removeDuplicate(ctx context.Context, lb *balancer) error {
	listeners, err := lb.listeners(ctx)
	if err != nil {
		return err
	}
	if len(listeners) > 0 || len(lb.public) > 0 {
		p.warn(reasonKept, "%s also has this Service's UID and may be in use: delete it in the console if it is not", lb.id)
		return nil
	}
	if err := lb.remove(ctx); err != nil {
		return err
	}
	p.inform(reasonDeleted, "deleted the duplicate load balancer %s", lb.id)
	return nil
}
