// Package controlplane is the Feed for the API server's own address. It needs no Kubernetes: the address comes
// from a flag, a node's fitness from its API server's /readyz, and the other control nodes from the wire.
//
//	check.go          asks the API server, and judges the answers
//	feed_linux.go     tells the election
//	report_linux.go   reports the outcome
//	standin_linux.go  lets a process without a kubeconfig share a node with the agent that serves Services
package controlplane

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const (
	defaultPort = 6443
	maxPorts    = 16
)

// Settings are the flags' values. The zero value asks for nothing. They are stored for the node's agent, so fields may only be added.
type Settings struct {
	// Addresses has at most one of each family.
	Addresses []netip.Addr `json:"addresses"`
	// Ports are the TCP ports that the addresses let through. The first is the API server's.
	Ports []uint16 `json:"ports"`
}

// Parse checks the values of --control-plane-address and --control-plane-port.
func Parse(addresses []string, ports []int) (s Settings, err error) {
	for _, text := range addresses {
		addr, err := netip.ParseAddr(strings.TrimSpace(text))
		addr = addr.Unmap()
		switch {
		case strings.TrimSpace(text) == "" || slices.Contains(s.Addresses, addr):
			continue
		case err != nil || addr.Zone() != "":
			return s, fmt.Errorf("--control-plane-address %q is not an IP address: write one such as 192.168.1.10, without a name, mask or port", text)
		case !addr.IsGlobalUnicast():
			return s, fmt.Errorf("--control-plane-address %s cannot be a host's: choose a free address in the control nodes' subnet", addr)
		case s.hasFamilyOf(addr):
			return s, fmt.Errorf("--control-plane-address %s is the second of its family: give at most one IPv4 and one IPv6 address", addr)
		}
		s.Addresses = append(s.Addresses, addr)
	}
	for _, port := range ports {
		if port < 1 || port > 65535 {
			return s, fmt.Errorf("--control-plane-port %d is out of range: use 1 to 65535", port)
		}
		s.Ports = append(s.Ports, uint16(port))
	}
	switch {
	case len(s.Ports) > maxPorts:
		return s, fmt.Errorf("--control-plane-port is given %d times: give at most %d", len(s.Ports), maxPorts)
	case len(s.Addresses) == 0 && len(s.Ports) > 0:
		return s, errors.New("--control-plane-port has no effect alone: add --control-plane-address")
	case len(s.Addresses) > 0 && len(s.Ports) == 0:
		s.Ports = []uint16{defaultPort}
	}
	return s, nil
}

// Flags returns the flags that ask for the settings.
func (s Settings) Flags() (flags []string) {
	for _, addr := range s.Addresses {
		flags = append(flags, "--control-plane-address="+addr.String())
	}
	for _, port := range s.Ports {
		flags = append(flags, fmt.Sprint("--control-plane-port=", port))
	}
	return flags
}

// IsZero reports whether no address is asked for.
func (s Settings) IsZero() bool { return len(s.Addresses) == 0 }

// with adds the ports of o, and its addresses of the families that s lacks.
func (s Settings) with(o Settings) Settings {
	for _, addr := range o.Addresses {
		if !s.hasFamilyOf(addr) {
			s.Addresses = append(slices.Clip(s.Addresses), addr)
		}
	}
	for _, port := range o.Ports {
		if !slices.Contains(s.Ports, port) {
			s.Ports = append(slices.Clip(s.Ports), port)
		}
	}
	return s
}

func (s Settings) hasFamilyOf(addr netip.Addr) bool {
	return slices.ContainsFunc(s.Addresses, func(other netip.Addr) bool { return other.Is4() == addr.Is4() })
}

func (s Settings) equal(o Settings) bool {
	return slices.Equal(s.Addresses, o.Addresses) && slices.Equal(s.Ports, o.Ports)
}
