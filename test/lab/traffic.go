//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

const (
	backendHTTPPort = 8080
	backendEchoPort = 8007
	// dialTimeout is short, so that polling notices soon when an address starts to work.
	dialTimeout = time.Second
	pageFormat  = "Hello from %s to %s\n"
)

// serveBackend runs a web server and an echo server on the host.
func (h *Host) serveBackend(t T) {
	t.Helper()
	web, echo := h.Listen(t, backendHTTPPort), h.Listen(t, backendEchoPort)
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/download" {
			serveDownload(w, r)
			return
		}
		from, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintf(w, pageFormat, strings.TrimSuffix(h.Name, "-pod"), from)
	})
	go func() { _ = http.Serve(web, page) }() // It ends when the listener is closed.
	go func() {
		for {
			conn, err := echo.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // The client sees any failure.
			}()
		}
	}()
}

// Get fetches a URL with a numeric address from the host, on a new connection. Any status but 200 is an error.
func (h *Host) Get(url string) (string, error) {
	return get(&http.Client{
		Timeout:   10 * time.Second,
		Transport: &http.Transport{DialContext: h.dialBriefly, DisableKeepAlives: true},
	}, url)
}

func (h *Host) dialBriefly(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return h.Dial(ctx, network, address)
}

// Page is a backend's answer to Fetch.
type Page struct {
	// Backend is the node whose pod answered, or "control".
	Backend string
	// From is the source that the backend saw: the client's own address under externalTrafficPolicy: Local,
	// and otherwise an address of the node that the request came in through.
	From netip.Addr
}

// Fetch makes one request to port 80 of a Service's address.
func (h *Host) Fetch(addr netip.Addr) (Page, error) {
	body, err := h.Get("http://" + netip.AddrPortFrom(addr, 80).String())
	if err != nil {
		return Page{}, err
	}
	var page Page
	var from string
	if _, err := fmt.Sscanf(body, pageFormat, &page.Backend, &from); err != nil {
		return Page{}, fmt.Errorf("the page %q is not from a lab backend: %w", body, err)
	}
	page.From, err = netip.ParseAddr(from)
	return page, err
}

// WaitFetch repeats Fetch until it works.
func (h *Host) WaitFetch(t T, addr netip.Addr) (page Page) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to fetch a page from %s", h.Name, addr), func() (err error) {
		page, err = h.Fetch(addr)
		return err
	})
	return page
}

// Connection is a long-lived TCP connection to a backend's echo server.
type Connection struct{ net.Conn }

// Connect opens a connection through port 7 of a Service's address, as soon as that works. It lasts until t ends.
func (h *Host) Connect(t T, addr netip.Addr) Connection {
	t.Helper()
	var c Connection
	Eventually(t, fmt.Sprintf("%s to connect to %s", h.Name, addr), func() (err error) {
		c.Conn, err = h.dialBriefly(ctx, "tcp", netip.AddrPortFrom(addr, 7).String())
		return err
	})
	t.Cleanup(func() { c.Close() })
	Must(t, c.Check())
	return c
}

// Check sends some bytes and fails unless they come back within 10 s.
func (c Connection) Check() error {
	sent := rand.Text()
	if err := c.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(c, sent); err != nil {
		return err
	}
	echoed := make([]byte, len(sent))
	if _, err := io.ReadFull(c, echoed); err != nil {
		return err
	}
	if string(echoed) != sent {
		return fmt.Errorf("sent %q, but got back %q", sent, echoed)
	}
	return nil
}
