package controller

import (
	"fmt"

	"go.uber.org/zap"

	"purelb/allocator"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// These reasons of Events are PureLB's. The allocator has those of the warnings.
const (
	reasonAssigned = "AddressAssigned"
	reasonReleased = "AddressReleased"
)

// reportChange gives the Events of a Change that has been written.
func (c *Controller) reportChange(d *allocator.Decision) {
	ref := kube.Services.Ref(d.Service)
	service := zap.String("service", kube.Key(d.Service))
	if len(d.Removed) > 0 {
		c.log.Info("released", service, zap.Stringers("addresses", d.Removed))
		c.cluster.Events.Normal(kube.FromController, ref, reasonReleased, "Released "+base.JoinAddrs(d.Removed, ", "))
	}
	if len(d.Added) == 0 || d.Pool == nil {
		return
	}
	c.log.Info("assigned", service, zap.Stringers("addresses", d.Added), zap.String("pool", d.Pool.Name))
	c.cluster.Events.Normal(kube.FromController, ref, reasonAssigned, fmt.Sprintf("Assigned %s from pool %q", base.JoinAddrs(d.Added, ", "), d.Pool.Name))
	for _, n := range d.Advice {
		c.cluster.Events.Normal(kube.FromController, ref, n.Reason, n.Message)
	}
	c.metrics.assigned(d)
}

// reportProblems gives an Event for each new problem of a Service.
func (c *Controller) reportProblems(d *allocator.Decision) {
	if d.Refusal == nil {
		c.cluster.Events.Resolved(kube.Services.Ref(d.Service), allocator.ReasonFailed)
	} else if !d.Refusal.Quiet && c.warn(d, "", d.Refusal.Problem()) {
		c.metrics.rejected.WithLabelValues(d.Refusal.Pool, string(d.Refusal.Cause)).Inc()
	}
	for _, p := range d.Warnings {
		c.warn(d, p.Message, p)
	}
}

// warn reports whether p is news. topic keeps apart a Service's problems that have one reason.
func (c *Controller) warn(d *allocator.Decision, topic string, p model.Problem) bool {
	news := c.cluster.Events.WarnAbout(topic, kube.FromController, kube.Services.Ref(d.Service), p.Reason, p.Message)
	if news {
		c.log.Warn(p.Message, zap.String("service", kube.Key(d.Service)), zap.String("reason", p.Reason))
	}
	return news
}
