package overview

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"purelb/internal/base/safetext"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// Inspection is the full report on one Service.
type Inspection struct {
	Service
	// Request is the addresses or the pool that it asks for.
	Request       string     `json:"request,omitempty"`
	TrafficPolicy string     `json:"externalTrafficPolicy,omitempty"`
	Endpoints     []Endpoint `json:"endpoints"`
	Sessions      []Session  `json:"bgpSessions"`
	// Events are the latest, oldest first.
	Events []Event `json:"events"`
	// EventsForbidden means that these credentials may not read them, as purelb's own may not.
	EventsForbidden bool `json:"eventsForbidden,omitempty"`
}

// Endpoint is a node with usable endpoints of one family. Node is empty outside the cluster.
type Endpoint struct {
	Node   string          `json:"node"`
	Family corev1.IPFamily `json:"family"`
	// Ready is false if they are terminating but still serving.
	Ready bool `json:"ready"`
}

// Event is one of a Service's Events.
type Event struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

const eventsShown = 10

// Inspect explains one Service, and reads its Events to do so.
func (s *Snapshot) Inspect(ctx context.Context, client *kube.Client, namespace, name string) (*Inspection, error) {
	i := slices.IndexFunc(s.services, func(svc *corev1.Service) bool { return svc.Namespace == namespace && svc.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no Service %q in namespace %q: `purelb services` lists ours", name, namespace)
	}
	svc := s.services[i]
	req, _ := marks.ReadRequest(svc)
	in := &Inspection{
		Service: s.service(svc), Request: safetext.Clip(req.Fingerprint(), maxMessage), TrafficPolicy: string(svc.Spec.ExternalTrafficPolicy),
		Endpoints: []Endpoint{}, Events: []Event{},
	}
	for _, e := range s.Endpoints[kube.Key(svc)] {
		family := corev1.IPv4Protocol
		if e.IPv6 {
			family = corev1.IPv6Protocol
		}
		in.Endpoints = append(in.Endpoints, Endpoint{e.Node, family, e.Ready})
	}
	in.Sessions = slices.DeleteFunc(s.Sessions("").Sessions, func(x Session) bool {
		return !slices.ContainsFunc(in.Addresses, func(a Address) bool { return slices.Contains(a.RoutedBy, x.Node) })
	})
	events, err := kube.Events.In(client, namespace).Where("involvedObject.uid=" + string(svc.UID)).List(ctx)
	in.EventsForbidden = apierrors.IsForbidden(err)
	if err != nil && !in.EventsForbidden {
		return nil, err
	}
	in.addEvents(events)
	return in, nil
}

func (in *Inspection) addEvents(events []*corev1.Event) {
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return timeOf(a).Compare(timeOf(b)) })
	for _, e := range events[max(len(events)-eventsShown, 0):] {
		in.Events = append(in.Events, Event{timeOf(e), e.Type, e.Reason, e.Message})
	}
	// Only the controller hears from NetBox or the cloud, and only an agent from its kernel. Where we know
	// no cause, their latest warning is the best answer there is.
	for i, p := range in.Problems {
		for _, e := range events {
			fromAgent := e.Source.Component == kube.FromAgent
			if e.Type == corev1.EventTypeWarning && (p.Code == "Pending" && !fromAgent || p.Code == "NoHolder" && fromAgent) {
				in.Problems[i] = finding(e.Reason, "", "%s", e.Message)
			}
		}
	}
}

// timeOf allows for programs that use the newer Events API, which sets no LastTimestamp.
func timeOf(e *corev1.Event) time.Time {
	if e.LastTimestamp.IsZero() {
		return e.CreationTimestamp.Time
	}
	return e.LastTimestamp.Time
}
