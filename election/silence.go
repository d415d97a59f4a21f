package election

import "slices"

// Silence names the nodes that do not answer on the links that are watched, each once for every subnet.
type Silence struct {
	// Dead are those that this agent saw fall silent.
	Dead []string
	// Lost are those that died, perhaps long ago, while this agent was stopped or cut off.
	Lost []string
	// Strangers are running, but have never answered, as on a switch that isolates its ports.
	Strangers []string
}

// Equal reports whether two Silences name the same nodes.
func (s Silence) Equal(o Silence) bool {
	return slices.Equal(s.Dead, o.Dead) && slices.Equal(s.Lost, o.Lost) && slices.Equal(s.Strangers, o.Strangers)
}

// Silence may change with time alone. It does not wait out the grace in which a missing peer keeps its VIPs.
func (m *Machine) Silence() (out Silence) {
	for _, s := range m.subnets {
		l := s.link
		settled := !m.deaf(l) && !m.within(l.cutOffAt, l.cycle()+introduction)
		for _, st := range s.peers {
			switch {
			case !l.watched || st.state == alive:
			case st.state == dead && !st.heardAt.IsZero():
				out.Dead = append(out.Dead, st.name())
			case st.state == dead:
				out.Lost = append(out.Lost, st.name())
			case !settled || st.firstAsk.IsZero() || m.within(st.firstAsk, introduction):
			case st.state == missing || st.member.expired:
				out.Lost = append(out.Lost, st.name())
			case st.state == unheard:
				out.Strangers = append(out.Strangers, st.name())
			}
		}
	}
	return out
}
