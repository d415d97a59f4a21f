//go:build linux

package local

import (
	"time"

	"purelb/election"
)

// Source tells the loop what should be announced.
type Source interface {
	// Update is called before each step of the election, and calls the loop's setters. It must not
	// block, nor work for much longer than [TurnBudget]: with work left, it notifies [Loop.Wake].
	Update(now time.Time)
}

// Reporter tells the world what the loop does. Neither method may block.
type Reporter interface {
	Observe(Event)
	// Report is called at the end of each turn, and returns when it needs the next one; zero for never.
	Report(now time.Time) time.Time
}

// AddSource adds a source. Call it before [Loop.Run].
func (l *Loop) AddSource(s Source) { l.sources = append(l.sources, s) }

// Subscribe adds reporters, which hear of each event in that order. Call it before [Loop.Run].
func (l *Loop) Subscribe(r ...Reporter) { l.reporters = append(l.reporters, r...) }

// Event is something that has happened in the loop.
type Event struct {
	Kind EventKind
	// Action has the address, and what else the election said. Interface names its link.
	Action    election.Action
	Interface string
	Err       error
}

// EventKind says what an [Event] is.
type EventKind uint8

const (
	// Claimed: this node now holds the address.
	Claimed EventKind = iota + 1
	// Reannounced: this node announced a held address again, as another node may have claimed it meanwhile.
	Reannounced
	// Released: this node no longer holds the address.
	Released
	// HoldFailed: the address could not be put or kept on the link, because of Err. The election tries again.
	HoldFailed
	// UpkeepFailed: the kernel refused to renew or to remove the address, with Err. The loop tries again.
	UpkeepFailed
	// Conflict: a host that is no node answers for the address.
	Conflict
	// LinksRead: [Loop.Links] may have changed.
	LinksRead
	// ElectionChanged: the election's Revision has changed.
	ElectionChanged
	// Leaving: the host is shutting down.
	Leaving
)

func (l *Loop) emit(e Event) {
	e.Interface = l.links.names[e.Action.Link]
	for _, reporter := range l.reporters {
		reporter.Observe(e)
	}
}
