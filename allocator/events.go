package allocator

import (
	"fmt"
	"slices"

	"go.uber.org/zap"

	"purelb/internal/base"
	"purelb/internal/kube"
)

// The reasons of our Events on Services. The first five are PureLB's.
const (
	reasonAssigned      = "AddressAssigned"
	reasonReleased      = "AddressReleased"
	reasonFailed        = "AllocationFailed"
	reasonConfiguration = "ConfigurationWarning"
	reasonDeprecation   = "DeprecationWarning"
	reasonOutsidePool   = "AddressOutsidePool"
	reasonMismatch      = "AddressMismatch"
	reasonSharing       = "SharingConflict"
	reasonStranded      = "NoNodeInSubnet"
	reasonForeign       = "ForeignController"
	reasonWriteFailed   = "StatusWriteFailed"
)

// reportChange tells of a patch that has been written.
func (c *Controller) reportChange(d *decision) {
	ref := kube.Services.Ref(d.svc)
	service := zap.String("service", kube.Key(d.svc))
	if len(d.removed) > 0 {
		c.log.Info("released", service, zap.Stringers("addresses", d.removed))
		c.cluster.Events.Normal(kube.FromController, ref, reasonReleased, "Released "+base.JoinAddrs(d.removed, ", "))
	}
	if len(d.added) == 0 || d.pool == nil {
		return
	}
	c.log.Info("assigned", service, zap.Stringers("addresses", d.added), zap.String("pool", d.pool.Name))
	c.cluster.Events.Normal(kube.FromController, ref, reasonAssigned, fmt.Sprintf("Assigned %s from pool %q", base.JoinAddrs(d.added, ", "), d.pool.Name))
	for _, n := range d.advice {
		c.cluster.Events.Normal(kube.FromController, ref, n.reason, n.message)
	}
	c.metrics.assigned(d)
}

// reportProblems tells of what is wrong with a Service. Only news gets through.
func (c *Controller) reportProblems(d *decision) {
	ref := kube.Services.Ref(d.svc)
	if d.refusal == nil {
		c.cluster.Events.Resolved(ref, reasonFailed)
	} else if !d.refusal.quiet && c.warn(d, note{reasonFailed, d.refusal.message}) {
		c.metrics.rejected.WithLabelValues(d.refusal.pool, string(d.refusal.cause)).Inc()
	}
	var told []string
	for _, n := range d.notes {
		// Two notes with one reason would each look like news to the other.
		if !slices.Contains(told, n.reason) {
			told = append(told, n.reason)
			c.warn(d, n)
		}
	}
}

func (c *Controller) warn(d *decision, n note) (news bool) {
	if news = c.cluster.Events.Warn(kube.FromController, kube.Services.Ref(d.svc), n.reason, n.message); news {
		c.log.Warn(n.message, zap.String("service", kube.Key(d.svc)), zap.String("reason", n.reason))
	}
	return news
}
