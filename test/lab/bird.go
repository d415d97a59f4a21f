//go:build linux

package lab

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Bird is BIRD 2 on a host. It installs what it learns in the host's kernel, with
// equal-cost next hops. Name "bird" in Main.
type Bird struct {
	*Process
	host *Host
}

// StartBird starts BIRD with some protocols, such as BirdPeer makes.
func (h *Host) StartBird(t T, protocols ...string) *Bird {
	t.Helper()
	b := &Bird{host: h}
	b.write(t, protocols)
	b.Process = h.Start(t, "bird", "-f", "-c", "/run/bird.conf", "-s", "/run/bird.ctl")
	Eventually(t, "BIRD answers", func() error {
		if !b.Running() {
			t.Fatalf("BIRD stopped: %s", b.Log())
		}
		_, err := b.ask("show status")
		return err
	})
	return b
}

// BirdPeer returns a BGP protocol that takes both families and sends only the routes of static protocols.
// options are more lines for it, and must include the two AS numbers, as in "local as 64700; neighbor as 64600;".
func BirdPeer(name string, neighbor netip.Addr, options string) string {
	return fmt.Sprintf(`protocol bgp %s {
  neighbor %s; %s
  connect delay time 1; connect retry time 2; error wait time 1, 2;
  ipv4 { import all; export where source = RTS_STATIC; };
  ipv6 { import all; export where source = RTS_STATIC; };
}`, name, neighbor, options)
}

func (b *Bird) write(t T, protocols []string) {
	t.Helper()
	Must(t, os.WriteFile(filepath.Join(b.host.RunDir, "bird.conf"), fmt.Appendf(nil, `log stderr all;
router id %s;
protocol device { scan time 1; }
protocol direct { ipv4; ipv6; }
protocol kernel { merge paths; ipv4 { export where source = RTS_BGP; }; }
protocol kernel { merge paths; ipv6 { export where source = RTS_BGP; }; }
%s
`, b.host.IPv4, strings.Join(protocols, "\n")), 0o600))
}

// Configure replaces the protocols. BIRD restarts only those that differ.
func (b *Bird) Configure(t T, protocols ...string) {
	t.Helper()
	b.write(t, protocols)
	b.Ask(t, "configure")
}

// Ask runs a birdc command that must succeed.
func (b *Bird) Ask(t T, command string) string {
	t.Helper()
	reply, err := b.ask(command)
	Must(t, err)
	return reply
}

// ask speaks to the control socket, which costs far less than running birdc.
func (b *Bird) ask(command string) (string, error) {
	conn, err := net.Dial("unix", filepath.Join(b.host.RunDir, "bird.ctl"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(Patience)); err != nil {
		return "", err
	}
	lines := bufio.NewScanner(conn)
	lines.Scan() // The greeting.
	fmt.Fprintln(conn, command)
	var reply strings.Builder
	for lines.Scan() {
		// A line is a space and text, or a code of four digits, "-" or at the end " ", and text.
		line := lines.Text()
		if len(line) < 5 || line[0] == ' ' {
			reply.WriteString(strings.TrimPrefix(line, " ") + "\n")
			continue
		}
		reply.WriteString(line[5:] + "\n")
		if notFound := "8001"; line[4] == ' ' && (line[0] == '0' || line[:4] == notFound) {
			return reply.String(), nil
		} else if line[4] == ' ' {
			break
		}
	}
	return "", fmt.Errorf("BIRD refused %q: %s", command, reply.String())
}

// BirdRoute is one path that BIRD has learned by BGP.
type BirdRoute struct {
	Prefix   netip.Prefix
	Protocol string
	// Attributes are as BIRD prints them, by names such as "next_hop", "as_path" and "community".
	Attributes map[string]string
}

// Routes returns the paths to exactly these prefixes, or without any, all paths.
func (b *Bird) Routes(t T, prefixes ...netip.Prefix) (routes []BirdRoute) {
	t.Helper()
	which := ""
	if len(prefixes) == 1 {
		which = prefixes[0].String()
	}
	var prefix netip.Prefix
	for line := range strings.Lines(b.Ask(t, "show route "+which+" all where source = RTS_BGP")) {
		if attribute, ok := strings.CutPrefix(strings.TrimSpace(line), "BGP."); ok {
			name, value, _ := strings.Cut(attribute, ":")
			routes[len(routes)-1].Attributes[name] = strings.TrimSpace(value)
		} else if _, rest, ok := strings.Cut(line, " ["); ok {
			if p, err := netip.ParsePrefix(strings.Fields(line)[0]); err == nil {
				prefix = p
			}
			routes = append(routes, BirdRoute{prefix, strings.Fields(rest)[0], map[string]string{}})
		}
	}
	return slices.DeleteFunc(routes, func(r BirdRoute) bool { return len(prefixes) > 0 && !slices.Contains(prefixes, r.Prefix) })
}
