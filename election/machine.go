package election

import (
	"net/netip"
	"time"

	"purelb/internal/base/timers"
)

const (
	// A Step stops after batchSize actions for VIPs and resumes batchPause later.
	// That keeps the caller's loop turning, and the peers' socket buffers from
	// overflowing, when hundreds of VIPs move at once.
	batchSize  = 32
	batchPause = 2 * time.Millisecond
	// maxCatchUp is how many batches a starved caller gets in one late Step.
	maxCatchUp = 8

	// staleLimit is how late a Step may be before the last probes are too old to act
	// on: another node may have had its turn since.
	staleLimit = 2 * turnStep
	// pauseLimit is how late a Step may be before we assume that the whole host
	// was paused, and that the peers may have acted on it.
	pauseLimit = 500 * time.Millisecond
)

var defaultSettings = Settings{ProbeInterval: 100 * time.Millisecond, MayHurry: true, Rounds: 3, RoundInterval: 500 * time.Millisecond}

// Machine is one node's side of the election. It is not safe for concurrent use.
// Methods only record what they are told; Step returns the resulting work.
// Repeating what the machine already knows is cheap and changes nothing.
type Machine struct {
	self string
	// now is the latest time that the caller has given, and callerNow is the same time on the caller's clock.
	now       instant
	callerNow time.Time
	settings  Settings
	// watchAll has the peers watched even in subnets without a VIP.
	watchAll bool
	// keptOn has the links on which connections are kept.
	keptOn []int
	sentAt instant // When Sent was last called.
	leftAt instant // When Leave was called.

	api     apiState
	members map[string]*member
	nodes   map[string]Node

	// controlVIPs are those with ControlPlane set, and health is that of this node's API server.
	controlVIPs []*vip
	health      Health
	beacons     beacons
	// nameClash is a control node that used our name at nameClashAt.
	nameClash   MAC
	nameClashAt instant

	links   []*link
	subnets []*subnet
	peers   []*peer // Those of all links.
	rounds  rounds

	vips map[netip.Addr]*vip
	all  vipList // The same VIPs, in an order that does not depend on a map's.
	// reviews says when each VIP next needs a decision, so that a Step visits only those that do.
	reviews timers.Heap[*vip]
	// reviewDue asks the next Step to review every VIP.
	reviewDue bool
	nextBatch instant // Set while there is a backlog.
	lateAt    instant // The last Step that came more than staleLimit late.

	out      []Action
	stepAt   instant // The last Step.
	wake     instant // What NextWake said after the last Step.
	revision uint64
}

// New returns the machine of the named node. It claims nothing until
// SetAPI(true) or Restore. Start it with Configure, SetLinks, Restore (in
// the same boot only) and Adopt, in that order.
func New(node string) *Machine {
	return &Machine{
		self:     node,
		settings: defaultSettings,
		all:      vipList{slot: slotInAll},
		members:  map[string]*member{},
		nodes:    map[string]Node{},
		vips:     map[netip.Addr]*vip{},
	}
}

// Configure replaces the settings.
func (m *Machine) Configure(now time.Time, s Settings) {
	m.advance(now)
	if s != m.settings {
		m.settings = s
		m.rebuild()
	}
}

// WatchPeers has the peers watched in every subnet, for [Machine.Neighbours] and [Machine.Silence].
// Otherwise only subnets with a VIP are.
func (m *Machine) WatchPeers(now time.Time, everywhere bool) {
	m.advance(now)
	if everywhere != m.watchAll {
		m.watchAll = everywhere
		m.rounds.next = m.now
	}
}

// Leave starts the hand-over for a host shutdown: Lease turns drained, and each
// VIP is released once its successor answers, or after a second without one.
// Keep stepping until Held is 0. Do not call it for a mere restart of the agent.
func (m *Machine) Leave(now time.Time) {
	m.advance(now)
	if !m.leaving() {
		m.leftAt = m.now
		m.askAllPeers()
		m.beaconSoon()
		m.changed()
	}
}

func (m *Machine) leaving() bool { return m.leftAt != 0 }

// Step does what is due and returns the work for the caller. Batches are paced:
// a Step claims a few dozen VIPs, or a few hundred if it is late.
func (m *Machine) Step(now time.Time) []Action {
	m.advance(now)
	m.stepAt = m.now
	m.ageLeases()
	m.sendBeacons()
	m.watch()
	if m.reviewDue {
		m.reviewDue = false
		for _, v := range m.all.vips {
			m.reviewNow(v)
		}
	}
	m.runBatch()
	for _, l := range m.links {
		m.serveQueues(l)
		m.sendHellos(l)
	}
	out := m.out
	m.out = nil
	m.wake = m.nextWake()
	return out
}

func (m *Machine) runBatch() {
	if m.now < m.nextBatch {
		return
	}
	batches := 1
	if m.nextBatch != 0 {
		batches = int(min(1+m.now.Sub(m.nextBatch)/batchPause, maxCatchUp))
	}
	m.nextBatch = 0
	for limit := len(m.out) + batches*batchSize; len(m.out) < limit; {
		v, due := m.reviews.Take(m.callerNow)
		if !due {
			return
		}
		m.review(v)
	}
	m.nextBatch = m.now.Add(batchPause)
}

// NextWake returns when Step must next be called if nothing else happens. Ask
// after each Step. Zero means never.
func (m *Machine) NextWake() time.Time { return m.timeOf(m.nextWake()) }

func (m *Machine) nextWake() instant {
	if len(m.out) > 0 || m.reviewDue {
		return m.now
	}
	wake := earliest(m.nextWatch(), m.nextExpiry(), m.beacons.dueAt)
	for _, l := range m.links {
		wake = earliest(wake, m.nextServe(l))
	}
	if m.reviews.Len() > 0 {
		wake = earliest(wake, max(m.instantOf(m.reviews.Next()), m.nextBatch))
	}
	return wake
}

// Revision changes whenever Lease, MayStretch, Subnets, Expired, Neighbours or Snapshot may
// have changed, and when a VIP's holder changes or a conflict begins. It stays
// the same while all is idle.
func (m *Machine) Revision() uint64 { return m.revision }

// Held counts the VIPs that this node holds.
func (m *Machine) Held() (count int) {
	for _, l := range m.links {
		count += len(l.held.vips)
	}
	return count
}

// advance moves the machine's clock, and notices if we have been paused.
func (m *Machine) advance(now time.Time) {
	if now.After(m.callerNow) {
		m.now, m.callerNow = m.instantOf(now), now
	}
	if m.wake == 0 || m.within(m.wake, staleLimit) {
		return
	}
	late := m.now.Sub(m.wake)
	m.wake, m.lateAt = 0, m.now
	if late <= pauseLimit {
		return
	}
	m.restartAgeing()
	m.askAllPeers()
	m.beaconSoon()
	for _, l := range m.links {
		l.cutOffAt = m.now
	}
	for _, p := range m.peers {
		m.planDuplicateSearch(p)
	}
}

// changed notes a change that may bear on any VIP.
func (m *Machine) changed() {
	m.reviewDue = true
	m.revision++
}

func (m *Machine) emit(a Action) { m.out = append(m.out, a) }
