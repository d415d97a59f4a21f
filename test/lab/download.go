//go:build linux

package lab

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"
)

// serveDownload sends zeros for ever, with the pause that the request names between blocks.
func serveDownload(w http.ResponseWriter, r *http.Request) {
	pause, _ := time.ParseDuration(r.FormValue("pause")) // Without one it goes at full speed.
	block := make([]byte, 64<<10)
	for {
		if _, err := w.Write(block); err != nil {
			return
		}
		time.Sleep(pause)
	}
}

// Download is one endless download from a backend.
type Download struct {
	body     io.Closer
	received atomic.Int64
	ended    atomic.Pointer[error]
}

// Download starts a download from port 80 of a Service's address, with a pause after each 64 KiB. It lasts until t ends.
func (h *Host) Download(t T, addr netip.Addr, pause time.Duration) *Download {
	t.Helper()
	h.WaitFetch(t, addr)
	client := http.Client{Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://%s/download?pause=%v", netip.AddrPortFrom(addr, 80), pause)) //nolint:bodyclose // Stop does.
	Must(t, err)
	d := &Download{body: response.Body}
	t.Cleanup(d.Stop)
	go func() {
		buffer := make([]byte, 256<<10)
		for {
			n, err := response.Body.Read(buffer)
			d.received.Add(int64(n))
			if err != nil {
				d.ended.Store(&err)
				return
			}
		}
	}()
	return d
}

// Received returns the number of bytes so far.
func (d *Download) Received() int64 { return d.received.Load() }

// WaitMore waits for that many more bytes, and fails if the download breaks.
func (d *Download) WaitMore(t T, bytes int64) {
	t.Helper()
	goal := d.Received() + bytes
	Eventually(t, "the download to go on", func() error {
		if err := d.ended.Load(); err != nil {
			t.Fatalf("the download broke after %d bytes: %v", d.Received(), *err)
		}
		if d.Received() < goal {
			return fmt.Errorf("%d bytes are still to come", goal-d.Received())
		}
		return nil
	})
}

// Stop closes the connection.
func (d *Download) Stop() { _ = d.body.Close() }

// RingsWork returns an error if this kernel will not take the rules that keep connections.
func (l *Lab) RingsWork(t T) error {
	t.Helper()
	const trial = "table ip trial { chain trial { ip ttl set 1; dup to 192.0.2.1; }; }\ndelete table ip trial"
	if result := l.Client.Exec(t, Command{Args: []string{"nft", "-f", "-"}, Stdin: trial}); result.Code != 0 {
		refusal, _, _ := strings.Cut(result.Stderr, "\n")
		return fmt.Errorf("keeping connections needs nft_dup_ipv4 and, on recent kernels, root rather than a user namespace (%s)", refusal)
	}
	return nil
}

// WaitRing waits until the nodes pass each other the stray packets for the families of these addresses.
func (l *Lab) WaitRing(t T, nodes []*Node, addrs ...netip.Addr) {
	t.Helper()
	Must(t, l.RingsWork(t))
	for _, addr := range addrs {
		for _, n := range nodes {
			Eventually(t, n.Name+" to be in the ring", func() error { return n.hasRing(t, nodes, addr.Is6()) })
		}
	}
}

func (n *Node) hasRing(t T, nodes []*Node, ipv6 bool) (err error) {
	family, address := "ip", func(n *Node) netip.Addr { return n.IPv4 }
	if ipv6 {
		family, address = "ip6", func(n *Node) netip.Addr { return n.IPv6 }
	}
	members := n.Exec(t, Command{Args: []string{"nft", "list", "set", family, "purelb-ring", "members"}}).Stdout
	for _, other := range nodes {
		if other != n && !strings.Contains(members, address(other).String()) {
			err = errors.Join(err, fmt.Errorf("it lacks %s", other.Name))
		}
	}
	return err
}
