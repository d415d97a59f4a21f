//go:build linux

package local

import (
	"context"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/agent/state"
	"purelb/internal/base/ether"
	"purelb/internal/base/wake"
	"purelb/internal/model"
	"purelb/internal/placement"
)

const eth0 = 2

var own = netip.MustParsePrefix("192.0.2.1/24")

func defaults() placement.Settings { return placement.Settings{Agent: model.DefaultAgent()} }

// pass lets time go by, and the loop do all that falls due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// node runs the real loop, alone in its subnet, on a simulated kernel and wire. It is the loop's source and reporter.
type node struct {
	t        *testing.T
	kernel   *fakeKernel
	wire     *fakeWire
	loop     *Loop
	handOver chan os.Signal
	updates  chan func(*Loop)
	stop     func()

	mu     sync.Mutex
	saved  state.Local
	events []Event
}

func newNode(t *testing.T) *node {
	n := &node{
		t: t, handOver: make(chan os.Signal, 1), updates: make(chan func(*Loop), 1), wire: &fakeWire{readable: wake.NewSignal(), announced: map[netip.Addr]int{}},
		kernel: &fakeKernel{addrs: map[netip.Addr]announcer.Address{own.Addr(): {Prefix: own}}, changed: wake.NewSignal()},
	}
	n.start(state.Record{})
	return n
}

func (n *node) start(saved state.Record) {
	var err error
	n.loop, err = New(Options{
		Node: "a", Kernel: n.kernel, Wire: n.wire, AddressChanged: func(announcer.Change) {}, Metrics: prometheus.NewRegistry(), Log: zap.NewNop(),
		Save: func(section state.Local) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.saved = section
		},
	}, saved)
	if err != nil {
		n.t.Fatal(err)
	}
	n.loop.AddSource(n)
	n.loop.Subscribe(n)
	ctx, cancel := context.WithCancel(n.t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.loop.Run(ctx, n.handOver, func() {}) })
	n.stop = func() { cancel(); running.Wait() }
}

// restart calls meanwhile between the two agents.
func (n *node) restart(meanwhile func(*state.Record)) {
	n.stop()
	saved := state.Record{Local: n.record()}
	meanwhile(&saved)
	n.takeEvents()
	n.start(saved)
}

func (n *node) Update(time.Time) {
	select {
	case update := <-n.updates:
		update(n.loop)
	default:
	}
}

func (n *node) Report(time.Time) time.Time { return time.Time{} }

func (n *node) Observe(e Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if e.Action.Addr.IsValid() {
		n.events = append(n.events, e)
	}
}

func (n *node) do(update func(*Loop)) {
	pass(time.Second)
	n.updates <- update
	n.loop.Wake.Notify()
	pass(5 * time.Second)
}

// sync is what a source does once it knows every address.
func (n *node) sync(addrs ...netip.Addr) {
	n.do(func(l *Loop) {
		l.Configure(defaults())
		for _, addr := range addrs {
			l.SetVIP(election.VIP{Addr: addr}, nil)
		}
		l.FinishStartup(func(string) bool { return false })
		l.Election.SetAPI(time.Now(), true)
	})
}

func (n *node) record() state.Local {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.saved
}

func (n *node) takeEvents() (events []Event) {
	n.mu.Lock()
	defer n.mu.Unlock()
	events, n.events = n.events, nil
	return events
}

func (n *node) wantEvents(want ...EventKind) {
	n.t.Helper()
	if got := n.takeEvents(); !slices.EqualFunc(got, want, func(e Event, kind EventKind) bool { return e.Kind == kind }) {
		n.t.Errorf("the events are %+v, want the kinds %v", got, want)
	}
}

// wantUp lets the loop settle, and checks which addresses of ours the kernel has.
func (n *node) wantUp(want ...netip.Addr) {
	n.t.Helper()
	pass(5 * time.Second)
	links, _ := n.kernel.Read()
	var got []netip.Addr
	for _, x := range links[0].Addresses {
		if x.Ours && x.Prefix.IsSingleIP() && time.Now().Before(x.Expires) {
			got = append(got, x.Prefix.Addr())
		} else if x.Ours {
			n.t.Errorf("%s expires at %s", x.Prefix, x.Expires)
		}
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("our addresses are %v, want %v", got, want)
	}
}

// fakeKernel simulates a node with one link.
type fakeKernel struct {
	changed wake.Signal

	mu    sync.Mutex
	addrs map[netip.Addr]announcer.Address
	// refusal, if set, is the answer to every removal.
	refusal error
	down    bool
}

// edit changes the kernel as another program would.
func (k *fakeKernel) edit(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	k.changed.Notify()
}

func (k *fakeKernel) Changed() <-chan struct{} { return k.changed }
func (k *fakeKernel) Follow(...int)            {}

func (k *fakeKernel) Read() (announcer.Links, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	link := announcer.Link{Index: eth0, Name: "eth0", MAC: [6]byte{2, 0, 0, 0, 0, 1}, Carrier: !k.down, Neighbours: true, Default: true}
	for _, addr := range slices.SortedFunc(maps.Keys(k.addrs), netip.Addr.Compare) {
		link.Addresses = append(link.Addresses, k.addrs[addr])
	}
	return announcer.Links{link}, nil
}

func (k *fakeKernel) Lookup(_ int, addr netip.Addr) (announcer.Address, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	x, ok := k.addrs[addr]
	return x, ok
}

func (k *fakeKernel) Adopt(_ int, addr netip.Addr) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	x, ok := k.addrs[addr]
	if ok {
		x.Ours = true
		k.addrs[addr] = x
	}
	return ok
}

func (k *fakeKernel) Put(_ int, p netip.Prefix, o announcer.Options) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if x, ok := k.addrs[p.Addr()]; ok && !x.Ours {
		return announcer.ErrForeign
	}
	k.addrs[p.Addr()] = announcer.Address{Prefix: p, Ours: true, Expires: time.Now().Add(o.Valid)}
	return nil
}

func (k *fakeKernel) Remove(_ int, addr netip.Addr) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.refusal == nil {
		delete(k.addrs, addr)
	}
	return k.refusal
}

// fakeWire simulates a network on which nobody answers.
type fakeWire struct {
	mu        sync.Mutex
	announced map[netip.Addr]int
	alarm     *time.Timer
	readable  wake.Signal
}

func (w *fakeWire) Probe(announcer.Port, netip.Addr, [6]byte) error              { return nil }
func (w *fakeWire) Echo(announcer.Port, netip.Addr, netip.Addr, [6]byte) error   { return nil }
func (w *fakeWire) Hello(announcer.Port, []byte, [6]byte) error                  { return nil }
func (w *fakeWire) Answer(announcer.Port, netip.Addr, netip.Addr, [6]byte) error { return nil }
func (w *fakeWire) Confirm(int, netip.Addr)                                      {}
func (w *fakeWire) Listen(int, netip.Addr, bool) error                           { return nil }
func (w *fakeWire) Overhear(bool) error                                          { return nil }
func (w *fakeWire) Readable() <-chan struct{}                                    { return w.readable }
func (w *fakeWire) Receive(func(ether.Packet))                                   {}
func (w *fakeWire) Dropped() int                                                 { return 0 }

func (w *fakeWire) WakeAfter(d time.Duration) {
	if w.alarm != nil {
		w.alarm.Stop()
	}
	w.alarm = time.AfterFunc(d, w.readable.Notify)
}

func (w *fakeWire) Announce(_ announcer.Port, addr netip.Addr, asReply bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !asReply {
		w.announced[addr]++
	}
	return nil
}

func (w *fakeWire) announcements(addr netip.Addr) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.announced[addr]
}
