//go:build linux

package lab

import (
	"net/netip"
	"time"
)

// Asker is a client that wants many addresses. Like a Linux host, it asks for each once a second until a reply or an
// announcement gives it a MAC. A real host's neighbour table would not hold thousands.
type Asker struct {
	capture *Capture
	from    netip.Addr
	// due holds the time of the next question for each address without an answer.
	due map[netip.Addr]time.Time
	// read counts the frames that Poll has seen.
	read int
}

// NewAsker returns an IPv4 client that lasts until t ends.
func (n *Network) NewAsker(t T) *Asker {
	t.Helper()
	a := &Asker{capture: n.lab.fabric.capture(t, n.Name), due: map[netip.Addr]time.Time{}}
	t.Cleanup(func() { a.capture.socket.Close() })
	a.from, _ = n.addresses(3)
	return a
}

// Ask sends a question for addr. Poll repeats it.
func (a *Asker) Ask(t T, addr netip.Addr) {
	t.Helper()
	frame, err := question(addr, a.from)
	Must(t, err)
	_, err = a.capture.socket.Write(frame)
	Must(t, err)
	a.due[addr] = time.Now().Add(time.Second)
}

// Poll returns the first answers that have come since the last call, and repeats the questions that are due.
func (a *Asker) Poll(t T) (answers []Frame) {
	t.Helper()
	for _, f := range a.capture.framesFrom(a.read) {
		a.read++
		if _, wanted := a.due[f.Sender]; wanted && (f.Kind == ARPReply || f.Announces(f.Sender)) {
			delete(a.due, f.Sender)
			answers = append(answers, f)
		}
	}
	for addr, due := range a.due {
		if time.Now().After(due) {
			a.Ask(t, addr)
		}
	}
	return answers
}
