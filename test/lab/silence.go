//go:build linux

package lab

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/mdlayher/arp"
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
