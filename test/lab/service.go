//go:build linux

package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"purelb/internal/kube"
)

// Values for Service.Families.
var (
	IPv6Only  = []corev1.IPFamily{corev1.IPv6Protocol}
	DualStack = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
)

// Service describes a LoadBalancer Service with two TCP ports: 80 for Fetch and 7 for Connect.
type Service struct {
	// Name is "name" or "namespace/name", as everywhere in the lab. The namespace is "default" if left out.
	Name        string
	Annotations map[string]string
	// Families is IPv4 alone if empty.
	Families []corev1.IPFamily
	// Local sets externalTrafficPolicy: Local.
	Local bool
	// On lists the nodes that have an endpoint. If it is empty, the only endpoint is the control host, which
	// is on no node and so survives the failure of any.
	On []*Node
	// NoEndpoints leaves the EndpointSlices out.
	NoEndpoints bool
	// Edit changes the object before it is created.
	Edit func(*corev1.Service)
}

func splitName(name string) (namespace, local string) {
	if namespace, local, ok := strings.Cut(name, "/"); ok {
		return namespace, local
	}
	return metav1.NamespaceDefault, name
}

// Object returns the Service as CreateService would send it.
func (s Service) Object() *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Annotations: s.Annotations},
		Spec: corev1.ServiceSpec{
			Type:       corev1.ServiceTypeLoadBalancer,
			IPFamilies: s.Families,
			Ports: []corev1.ServicePort{
				{Name: "http", Port: 80, TargetPort: intstr.FromInt32(backendHTTPPort)},
				{Name: "echo", Port: 7, TargetPort: intstr.FromInt32(backendEchoPort)},
			},
		},
	}
	svc.Namespace, svc.Name = splitName(s.Name)
	if len(s.Families) > 1 {
		svc.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	if s.Local {
		svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	if s.Edit != nil {
		s.Edit(svc)
	}
	return svc
}

// CreateService creates a Service and its endpoints. It does not wait for an address.
func (c *Cluster) CreateService(t T, s Service) *corev1.Service {
	t.Helper()
	svc := s.Object()
	svc, err := kube.Services.In(c.Kube, svc.Namespace).Create(ctx, svc)
	Must(t, err)
	if len(s.On) > 0 {
		c.SetEndpoints(t, s.Name, s.On...)
	} else if !s.NoEndpoints {
		c.writeSlices(t, svc, []endpoint{{v4: c.lab.Control.IPv4, v6: c.lab.Control.IPv6}})
	}
	return svc
}

type endpoint struct {
	v4, v6 netip.Addr
	node   *string
}

// SetEndpoints gives a Service one ready endpoint on each of the nodes, and no other. Its EndpointSlices are
// named NAME-ipv4 and NAME-ipv6. It works for Services made from YAML too: a port named "echo" leads to the
// echo server, and any other to the web server.
func (c *Cluster) SetEndpoints(t T, name string, nodes ...*Node) {
	t.Helper()
	var endpoints []endpoint
	for _, n := range nodes {
		v4, v6 := n.own.addresses(2)
		endpoints = append(endpoints, endpoint{v4, v6, &n.Name})
	}
	c.writeSlices(t, c.Service(t, name), endpoints)
}

func (c *Cluster) writeSlices(t T, svc *corev1.Service, endpoints []endpoint) {
	t.Helper()
	api := kube.EndpointSlices.In(c.Kube, svc.Namespace)
	for _, family := range svc.Spec.IPFamilies {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Name: sliceName(svc.Name, family), Namespace: svc.Namespace,
				Labels: map[string]string{discoveryv1.LabelServiceName: svc.Name},
			},
			AddressType: discoveryv1.AddressType(family),
		}
		for _, p := range svc.Spec.Ports {
			port := int32(backendHTTPPort)
			if p.Name == "echo" {
				port = backendEchoPort
			}
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: &port})
		}
		for _, e := range endpoints {
			addr := e.v4
			if family == corev1.IPv6Protocol {
				addr = e.v6
			}
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{addr.String()}, NodeName: e.node,
				Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			})
		}
		_, err := api.Create(ctx, slice)
		if apierrors.IsAlreadyExists(err) {
			_, err = api.Update(ctx, slice)
		}
		Must(t, err)
	}
}

func sliceName(service string, family corev1.IPFamily) string {
	return service + "-" + strings.ToLower(string(family))
}

// Service returns a Service that must exist.
func (c *Cluster) Service(t T, name string) *corev1.Service {
	t.Helper()
	namespace, name := splitName(name)
	svc, err := kube.Services.In(c.Kube, namespace).Get(ctx, name)
	Must(t, err)
	return svc
}

// EditService changes a Service, and starts over if somebody else changed it meanwhile.
func (c *Cluster) EditService(t T, name string, edit func(*corev1.Service)) {
	t.Helper()
	Eventually(t, "an update of the Service "+name, func() error {
		svc := c.Service(t, name)
		if svc.Annotations == nil {
			svc.Annotations = map[string]string{}
		}
		edit(svc)
		_, err := kube.Services.In(c.Kube, svc.Namespace).Update(ctx, svc)
		if !apierrors.IsConflict(err) {
			Must(t, err)
		}
		return err
	})
}

// DeleteService deletes a Service and its endpoints. It does not wait for finalizers.
func (c *Cluster) DeleteService(t T, name string) {
	t.Helper()
	svc := c.Service(t, name)
	Must(t, kube.Services.In(c.Kube, svc.Namespace).Delete(ctx, svc.Name, ""))
	for _, family := range svc.Spec.IPFamilies {
		if err := kube.EndpointSlices.In(c.Kube, svc.Namespace).Delete(ctx, sliceName(svc.Name, family), ""); !apierrors.IsNotFound(err) {
			Must(t, err)
		}
	}
}

// WaitDeleted waits until a Service is gone, which takes the removal of its finalizers.
func (c *Cluster) WaitDeleted(t T, name string) {
	t.Helper()
	namespace, name := splitName(name)
	Eventually(t, "Service "+name+" to be gone", func() error {
		svc, err := kube.Services.In(c.Kube, namespace).Get(ctx, name)
		if err == nil {
			return fmt.Errorf("it has the finalizers %v", svc.Finalizers)
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// CreateExpecting creates a Service, and requires it to get these addresses, in this order.
func (c *Cluster) CreateExpecting(t T, s Service, want ...string) []netip.Addr {
	t.Helper()
	c.CreateService(t, s)
	got := c.WaitAddresses(t, s.Name, len(want))
	if !slices.EqualFunc(got, want, func(addr netip.Addr, text string) bool { return addr.String() == text }) {
		t.Fatalf("Service %s got %v, want %v", s.Name, got, want)
	}
	return got
}

// Addresses returns those in a Service's status.
func Addresses(svc *corev1.Service) []netip.Addr {
	var addrs []netip.Addr
	for _, ingress := range svc.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// WaitAddresses waits until a Service has exactly count addresses, and returns them, IPv4 first.
func (c *Cluster) WaitAddresses(t T, name string, count int) []netip.Addr {
	t.Helper()
	var addrs []netip.Addr
	Eventually(t, fmt.Sprintf("the Service %s to have %d addresses", name, count), func() error {
		addrs = Addresses(c.Service(t, name))
		if len(addrs) != count {
			return fmt.Errorf("it has %v, and the Events %v", addrs, summarize(c.Events(t, name)))
		}
		return nil
	})
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs
}

// Events returns the Events about the objects, of any kind, with that name.
func (c *Cluster) Events(t T, name string) []*corev1.Event {
	t.Helper()
	namespace, name := splitName(name)
	events, err := kube.Events.In(c.Kube, namespace).Where("involvedObject.name=" + name).List(ctx)
	Must(t, err)
	return events
}

// WaitEvent waits for an Event about the named object that has the reason, and all the words in its message.
func (c *Cluster) WaitEvent(t T, name, reason string, words ...string) *corev1.Event {
	t.Helper()
	var found *corev1.Event
	Eventually(t, fmt.Sprintf("an Event %s about %s that says %q", reason, name, words), func() error {
		events := c.Events(t, name)
		for _, found = range events {
			if found.Reason == reason && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(found.Message, w) }) {
				return nil
			}
		}
		return fmt.Errorf("there are only %v", summarize(events))
	})
	return found
}

func summarize(events []*corev1.Event) []string {
	var lines []string
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%s: %q", e.Reason, e.Message))
	}
	return lines
}
