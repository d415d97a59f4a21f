// Package ether describes the packets that package announcer receives, for code that does no I/O.
package ether

import "net/netip"

// Packet is a frame from another host.
type Packet struct {
	Kind Kind
	// Link is the index of the link on which the packet came, and MAC is the sender's.
	Link int
	MAC  [6]byte
	// Addr is the address that the sender has or, in a question, asks for.
	Addr netip.Addr
	// Asker is the address of a question's sender. It is unspecified in a probe.
	Asker netip.Addr
	// Payload is the body of a hello or a DHCP reply. It is valid only until the next packet.
	Payload []byte
}

// Kind says what a [Packet] is.
type Kind uint8

const (
	// Answer is an ARP reply to 0.0.0.0 or a solicited neighbour advertisement, sent to this node.
	Answer Kind = iota + 1
	// Announcement is a gratuitous ARP or an unsolicited neighbour advertisement.
	Announcement
	// Question is an ARP request or a neighbour solicitation to everyone, and DirectQuestion one to this node.
	Question
	DirectQuestion
	// EchoReply answers an echo request of ours.
	EchoReply
	// Hello is a message from another agent.
	Hello
	// DHCPReply is a UDP datagram to a DHCP client.
	DHCPReply
)
