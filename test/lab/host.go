//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Host is one machine of the lab.
type Host struct {
	Name string
	// Port is eth0, whose addresses and cable are thus h.IPv4, h.CableOut and so on.
	*Port
	// Ports are eth0, eth1 and so on.
	Ports []*Port
	// Purelb is this host's purelb daemon.
	Purelb *Daemon
	// RunDir is where the test finds what the host's programs see as /run.
	RunDir string

	lab  *Lab
	boot []func(T) // repeated by PowerOn
	off  bool

	mu         sync.RWMutex
	namespaces map[string]*os.File
	processes  []*Process
	closers    []func() error
}

var namespaceKinds = []string{"net", "uts", "mnt"}

// NewHost adds a host that is on no network yet. Network.AddHost is the usual way.
func (l *Lab) NewHost(t T, name string) *Host {
	t.Helper()
	h := &Host{Name: name, lab: l, RunDir: filepath.Join(l.dir, name, "run")}
	h.Purelb = &Daemon{host: h}
	l.mu.Lock()
	l.hosts = append(l.hosts, h)
	l.mu.Unlock()
	Must(t, onSpareThread(h.unshare))
	return h
}

// onSpareThread runs fn on a thread that is thrown away afterwards.
func onSpareThread(fn func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- fn()
	}()
	return <-result
}

// unshare gives the host new namespaces, by moving the calling thread into them.
func (h *Host) unshare() error {
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("creating the namespaces of %s: %w", h.Name, err)
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id) // It never fails.
	bootID := filepath.Join(h.RunDir, "boot_id")
	err := errors.Join(
		os.RemoveAll(h.RunDir),
		os.MkdirAll(filepath.Join(h.RunDir, "lab"), 0o755),
		os.WriteFile(bootID, fmt.Appendf(nil, "%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), 0o444),
		mount(
			mountSpec{bootID, "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND},
			mountSpec{scratch, filepath.Join(h.RunDir, "lab"), "", unix.MS_BIND},
			mountSpec{h.RunDir, "/run", "", unix.MS_BIND | unix.MS_REC},
			mountSpec{"sysfs", "/sys", "sysfs", unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC},
		),
		unix.Sethostname([]byte(h.Name)),
		linkUp("lo"),
		// New namespaces inherit these from the machine.
		sysctl("net/ipv4/ip_forward", "0"),
		sysctl("net/ipv4/conf/all/rp_filter", "0"),
		sysctl("net/ipv4/conf/default/rp_filter", "0"),
	)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.namespaces = map[string]*os.File{}
	for _, kind := range namespaceKinds {
		f, openErr := os.Open("/proc/thread-self/ns/" + kind)
		h.namespaces[kind], err = f, errors.Join(err, openErr)
	}
	return err
}

// enter moves the calling thread into some of the host's namespaces.
func (h *Host) enter(kinds ...string) error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, kind := range kinds {
		if err := unix.Setns(int(h.namespaces[kind].Fd()), 0); err != nil {
			return fmt.Errorf("entering the %s namespace of %s: %w", kind, h.Name, err)
		}
	}
	return nil
}

// Do runs fn in the host's network namespace and returns its error. Sockets that fn opens stay in the host,
// but goroutines that it starts are outside.
func (h *Host) Do(fn func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if unix.Setns(int(home.Fd()), 0) == nil { // Otherwise the thread must end with the goroutine.
			runtime.UnlockOSThread()
		}
		home.Close()
	}()
	if err := h.enter("net"); err != nil {
		return err
	}
	return fn()
}

// Dial connects from the host to a numeric address. It fits http.Transport.DialContext.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a TCP port on the host, on every address, until it is closed or the host is powered off.
// Serve a simulator on l.Control, and the nodes reach it at l.Control.IPv4.
func (h *Host) Listen(t T, port int) (listener net.Listener) {
	t.Helper()
	Must(t, h.Do(func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprintf(":%d", port))
		return err
	}))
	h.closeAtHalt(listener.Close)
	return listener
}

// Sysctl sets a network sysctl of the host, named as in "net/ipv4/conf/all/arp_ignore".
func (h *Host) Sysctl(t T, name, value string) {
	t.Helper()
	Must(t, h.Do(func() error { return sysctl(name, value) }))
}

func sysctl(name, value string) error {
	if !strings.HasPrefix(filepath.Clean(name), "net/") {
		return fmt.Errorf("the sysctl %s would change the whole machine: only those under net/ belong to a host", name)
	}
	return os.WriteFile("/proc/sys/"+name, []byte(value), 0o644)
}

func (h *Host) forward(t T) {
	h.Sysctl(t, "net/ipv4/ip_forward", "1")
	h.Sysctl(t, "net/ipv6/conf/all/forwarding", "1")
}

// Address is an address on one of a host's links, as the kernel reports it.
type Address struct {
	netip.Prefix
	Link  string
	Flags int // unix.IFA_F_PERMANENT and the like
	// Valid and Preferred are what is left of the lifetimes.
	Valid, Preferred time.Duration
}

// Addresses returns every address that the host has.
func (h *Host) Addresses(t T) map[netip.Addr]Address {
	t.Helper()
	var found map[netip.Addr]Address
	Eventually(t, "a list of addresses that no change interrupts", func() error {
		found = map[netip.Addr]Address{}
		return h.Do(func() error { return listAddresses(found) })
	})
	return found
}

func listAddresses(into map[netip.Addr]Address) error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, a := range addrs {
		prefix := netip.MustParsePrefix(a.IPNet.String())
		into[prefix.Addr()] = Address{
			Prefix: prefix, Link: names[a.LinkIndex], Flags: a.Flags,
			Valid: time.Duration(a.ValidLft) * time.Second, Preferred: time.Duration(a.PreferedLft) * time.Second,
		}
	}
	return err
}

// Has reports whether addr is on one of the host's links.
func (h *Host) Has(t T, addr netip.Addr) bool {
	t.Helper()
	_, ok := h.Addresses(t)[addr]
	return ok
}

// PowerOff silences the host's ports and then kills its programs, so that nothing says goodbye.
// It returns the time at which the host fell silent.
func (h *Host) PowerOff(t T) time.Time {
	t.Helper()
	for _, p := range h.Ports {
		p.CableOut(t)
	}
	off := time.Now()
	h.halt()
	h.off = true
	return off
}

// PowerOn boots a host that is off. It has a new boot ID, an empty /run, and a kernel with only what the lab
// configured. kube-proxy and the API server start again; purelb and the test's own programs do not.
func (h *Host) PowerOn(t T) {
	t.Helper()
	for _, p := range h.Ports {
		p.remove(t)
	}
	h.release()
	h.off = false
	Must(t, onSpareThread(h.unshare))
	for _, step := range h.boot {
		step(t)
	}
}

// atBoot runs step now, and again at each PowerOn.
func (h *Host) atBoot(t T, step func(T)) {
	t.Helper()
	h.boot = append(h.boot, step)
	step(t)
}

func (h *Host) closeAtHalt(closer func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closers = append(h.closers, closer)
}

func (h *Host) halt() {
	h.mu.Lock()
	processes, closers := h.processes, h.closers
	h.processes, h.closers = nil, nil
	h.mu.Unlock()
	for _, p := range processes {
		p.signalGroup(unix.SIGKILL)
	}
	for _, p := range processes {
		<-p.done
	}
	for _, closer := range closers {
		_ = closer() // The test may have closed it.
	}
}

func (h *Host) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.namespaces {
		f.Close()
	}
}
