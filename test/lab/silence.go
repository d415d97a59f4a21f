//go:build linux

package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/arp"

	"purelb/internal/base"
	"purelb/internal/base/wake"
)

// DialARP opens an ARP socket on the host's first link, until the end of t.
func (h *Host) DialARP(t T) (client *arp.Client) {
	t.Helper()
	Must(t, h.Do(func() error {
		link, err := net.InterfaceByName("eth0")
		if err == nil {
			client, err = arp.Dial(link)
		}
		return err
	}))
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// WatchARP asks for IPv4 addresses ten times a second. The function that it returns waits until each is answered
// for again, stops asking, and returns the longest time for which one was not.
func (h *Host) WatchARP(t T, addrs ...netip.Addr) (stop func() time.Duration) {
	t.Helper()
	client, answered := h.DialARP(t), map[netip.Addr]time.Time{}
	for _, addr := range addrs {
		answered[addr] = time.Now()
	}
	var mu sync.Mutex
	var longest time.Duration
	go func() {
		for ; ; time.Sleep(100 * time.Millisecond) {
			for _, addr := range addrs {
				if client.Request(addr) != nil {
					return
				}
			}
		}
	}()
	go func() {
		for packet, _, err := client.Read(); err == nil; packet, _, err = client.Read() {
			mu.Lock()
			if last, ok := answered[packet.SenderIP]; ok && packet.Operation == arp.OperationReply {
				longest, answered[packet.SenderIP] = max(longest, time.Since(last)), time.Now()
			}
			mu.Unlock()
		}
	}()
	return func() time.Duration {
		end := time.Now()
		Eventually(t, "an ARP answer for every address", func() error {
			mu.Lock()
			defer mu.Unlock()
			for addr, last := range answered {
				if last.Before(end) {
					return fmt.Errorf("%s has had none for %v", addr, time.Since(last))
				}
			}
			return nil
		})
		_ = client.Close()
		mu.Lock()
		defer mu.Unlock()
		return longest
	}
}

// maxSilence allows for a loaded machine. Stopping a load balancer's agents before ours start leaves more than six seconds.
const maxSilence = 4 * time.Second

// Undisturbed runs step while the client fetches pages from the Services' addresses, and asks by ARP for those on its
// LAN. It logs what the client lost, and fails if a Service is renumbered or an address goes unanswered for long.
func (l *Lab) Undisturbed(t T, services map[string][]netip.Addr, step func()) {
	t.Helper()
	var addrs []netip.Addr
	for _, own := range services {
		addrs = append(addrs, own...)
	}
	fetchAll := func() {
		for _, addr := range addrs {
			l.Client.WaitFetch(t, addr)
		}
	}
	fetchAll()
	var requests, failures, renumbered int
	var traffic sync.WaitGroup
	running, stopTraffic := context.WithCancel(ctx)
	defer stopTraffic()
	traffic.Go(func() {
		for ; wake.Sleep(running, 20*time.Millisecond); requests++ {
			if _, err := l.Client.Fetch(addrs[requests%len(addrs)]); err != nil {
				failures++
			}
		}
	})
	onLAN := l.Client.Addresses(t)[l.Client.IPv4].Contains
	stopWatching := l.Client.WatchARP(t, slices.Compact(slices.SortedFunc(slices.Values(base.Filter(addrs, onLAN)), netip.Addr.Compare))...)
	step()
	silence := stopWatching()
	fetchAll()
	stopTraffic()
	traffic.Wait()
	for name, before := range services {
		if !slices.Equal(Addresses(l.Service(t, name)), before) {
			renumbered++
		}
	}
	t.Logf("%d of %d Services renumbered, %v without an ARP answer, %d of %d requests failed", renumbered, len(services), silence.Round(time.Millisecond), failures, requests)
	if renumbered > 0 || silence > maxSilence {
		t.Errorf("want none renumbered, and at most %v", maxSilence)
	}
}
