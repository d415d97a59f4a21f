package announcer

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"purelb/internal/base"
)

// The kernel runs these filters, so that other traffic never wakes us. Offsets
// count from the end of the Ethernet header.
var (
	drop, accept = bpf.RetConstant{Val: 0}, bpf.RetConstant{Val: 0xffff}

	everything = []bpf.Instruction{accept}

	// arpFilter passes gratuitous ARP, and ARP from or to 0.0.0.0: probes and their replies.
	arpFilter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 14, Size: 4}, // Sender's address.
		bpf.JumpIf{Val: 0, SkipFalse: 1}, accept,
		bpf.TAX{}, bpf.LoadAbsolute{Off: 24, Size: 4}, // Target's address.
		bpf.JumpIfX{Cond: bpf.JumpEqual, SkipFalse: 1}, accept,
		bpf.JumpIf{Val: 0, SkipFalse: 1}, accept,
		drop,
	}
	// ipv4Filter passes the replies to our echo requests.
	ipv4Filter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 9, Size: 1}, bpf.JumpIf{Val: protoICMP, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: ipv4HeaderLen, Size: 1}, bpf.JumpIf{Val: icmpEchoReply, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: ipv4HeaderLen + 4, Size: 2}, bpf.JumpIf{Val: echoID, SkipTrue: 1}, drop,
		accept,
	}
	// ipv6Filter passes the same, and neighbour solicitations and advertisements.
	ipv6Filter = []bpf.Instruction{
		bpf.LoadAbsolute{Off: 6, Size: 1}, bpf.JumpIf{Val: protoICMPv6, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: ipv6HeaderLen, Size: 1},
		bpf.JumpIf{Val: icmp6Solicitation, SkipFalse: 1}, accept,
		bpf.JumpIf{Val: icmp6Advertisement, SkipFalse: 1}, accept,
		bpf.JumpIf{Val: icmp6EchoReply, SkipTrue: 1}, drop,
		bpf.LoadAbsolute{Off: ipv6HeaderLen + 4, Size: 2}, bpf.JumpIf{Val: echoID, SkipTrue: 1}, drop,
		accept,
	}
)

// AttachFilter gives a socket a filter, in place of any that it has.
func AttachFilter(fd int, program []bpf.Instruction) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	filter := base.Map(raw, func(r bpf.RawInstruction) unix.SockFilter {
		return unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	})
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
		&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}
