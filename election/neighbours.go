package election

import (
	"slices"
	"time"
)

// Neighbour is a node that has answered on one of our links.
type Neighbour struct {
	Node string
	Link int
	MAC  MAC
	// Alive is false once the node is taken for dead. SilentSince is then the time of that verdict, and otherwise zero.
	Alive       bool
	SilentSince time.Time
}

// Neighbours lists the peers that have ever answered, on the links that are watched.
func (m *Machine) Neighbours() (all []Neighbour) {
	for _, p := range m.peers {
		if p.heard() && p.link.watched {
			all = append(all, Neighbour{Node: p.name(), Link: p.link.Index, MAC: p.mac, Alive: p.state != dead, SilentSince: m.timeOf(p.death.at)})
		}
	}
	return all
}

// Stopped names, in order, the neighbours that are taken for dead on some link, or whose agents have stopped sending hellos.
func (m *Machine) Stopped() (nodes []string) {
	for _, p := range m.peers {
		agentGone := p.holdings.helloAt != 0 && !m.hellosArrive(p)
		if p.link.watched && (p.state == dead || agentGone) {
			nodes = append(nodes, p.name())
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Silence names the nodes that do not answer on the links that are watched, each once for every subnet.
type Silence struct {
	// Dead are those that this agent saw fall silent.
	Dead []string
	// Lost are those that died, perhaps long ago, while this agent was stopped or cut off.
	Lost []string
	// NeverHeard are running, but have never answered, as on a switch that isolates its ports.
	NeverHeard []string
}

// Equal reports whether two Silences name the same nodes.
func (s Silence) Equal(o Silence) bool {
	return slices.Equal(s.Dead, o.Dead) && slices.Equal(s.Lost, o.Lost) && slices.Equal(s.NeverHeard, o.NeverHeard)
}

// Silence reports the silent nodes. The result may change with time alone, and does not wait out the grace in which a missing peer keeps its VIPs.
func (m *Machine) Silence() (out Silence) {
	for _, s := range m.subnets {
		l := s.link
		settled := !m.deaf(l) && !m.within(l.cutOffAt, l.cycle()+firstAnswerWait)
		for _, sp := range s.peers {
			switch {
			case !l.watched || sp.state == alive:
			case sp.state == dead && sp.heardAt != 0:
				out.Dead = append(out.Dead, sp.name())
			case sp.state == dead:
				out.Lost = append(out.Lost, sp.name())
			case !settled || sp.firstAskedAt == 0 || m.within(sp.firstAskedAt, firstAnswerWait):
			case sp.state == missing || sp.member.expired:
				out.Lost = append(out.Lost, sp.name())
			case sp.state == unheard:
				out.NeverHeard = append(out.NeverHeard, sp.name())
			}
		}
	}
	return out
}
