package proxy

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"purelb/announcer"
)

// Observer looks at this node's kube-proxy. It is for one goroutine.
type Observer struct {
	client http.Client
	// netfilter is nil where the kernel has no nftables.
	netfilter *netlink.Conn

	last Observation
	// generation is that of the kernel's rules when last was read from them.
	generation string
	// answered is set while the health port has answered, and nothing shows that kube-proxy runs on without it.
	answered bool
	// chains sums up the names of kube-proxy's chains, as they were when the port fell silent.
	chains uint32
}

// NewObserver returns an Observer, which must be closed.
func NewObserver() *Observer {
	o := &Observer{client: http.Client{Timeout: time.Second, Transport: &http.Transport{}}}
	o.netfilter, _ = netlink.Dial(unix.NETLINK_NETFILTER, nil)
	return o
}

// Close releases the sockets.
func (o *Observer) Close() {
	o.client.CloseIdleConnections()
	if o.netfilter != nil {
		_ = o.netfilter.Close()
	}
}

// Observe asks kube-proxy's health port, and reads its rules if any rule in the kernel has changed.
func (o *Observer) Observe(ctx context.Context) Observation {
	generation := o.readGeneration()
	changed := generation != o.generation
	// In IPVS mode the addresses are on a link, and change without any rule.
	if generation != "" && (changed || o.last.ipvs) {
		o.readRules(generation)
	}
	o.last.Health = o.askHealth(ctx)
	switch {
	case o.last.Health != Silent:
		o.answered, o.last.DeadSince = true, time.Time{}
	case o.answered && o.last.DeadSince.IsZero():
		o.last.DeadSince, o.chains = time.Now(), sumChains()
	case o.answered && changed && o.chains != sumChains():
		o.answered, o.last.DeadSince = false, time.Time{} // kube-proxy works on, with its port moved or turned off.
	}
	if !o.last.hasRules() {
		legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names")
		o.last.Hidden = generation == "" || strings.Contains(string(legacyTables), "nat")
	}
	// These links belong to CNIs that can do kube-proxy's work.
	o.last.Replaced = (o.last.Health == Silent || !o.last.hasRules()) && (hasLink("cilium_host") || hasLink("bpfin.cali"))
	return o.last
}

func hasLink(name string) bool {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	request, _ := unix.NewIfreq(name) // It refuses only a name that is too long.
	return unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, request) == nil
}

func (o *Observer) askHealth(ctx context.Context) Health {
	// /healthz would also fail while the Node is being deleted.
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:10256/livez", nil) // The URL is well formed.
	response, err := o.client.Do(request)
	if err != nil {
		return Silent
	}
	defer response.Body.Close()
	var reply struct{ LastUpdated string }
	switch err := json.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&reply); {
	case err != nil || reply.LastUpdated == "":
		return Silent
	case strings.HasPrefix(reply.LastUpdated, "0001-"):
		return Starting
	case response.StatusCode != http.StatusOK:
		return Failing
	}
	return Synced
}

// readGeneration returns a value that changes with every change to the kernel's nftables rules; empty without nftables.
func (o *Observer) readGeneration() string {
	if o.netfilter == nil {
		return ""
	}
	replies, err := o.netfilter.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, Flags: netlink.Request}, Data: make([]byte, 4),
	})
	if err != nil || len(replies) == 0 || len(replies[0].Data) < 4 {
		return ""
	}
	return string(replies[0].Data[:4])
}

// readRules finds the addresses that kube-proxy has rules for, in its nftables, iptables and IPVS modes.
func (o *Observer) readRules(generation string) {
	found := Observation{DeadSince: o.last.DeadSince}
	conn := &nftables.Conn{}
	for family, present := range map[nftables.TableFamily]*bool{nftables.TableFamilyIPv4: &found.IPv4, nftables.TableFamilyIPv6: &found.IPv6} {
		size := map[nftables.TableFamily]int{nftables.TableFamilyIPv4: net.IPv4len, nftables.TableFamilyIPv6: net.IPv6len}[family]
		add := func(key []byte) {
			if addr, ok := netip.AddrFromSlice(key[:min(size, len(key))]); ok {
				found.Addrs = append(found.Addrs, addr)
			}
		}
		// A table, chain or set that is missing reads as empty.
		rules := func(table, chain string) []*nftables.Rule {
			all, _ := conn.GetRules(&nftables.Table{Name: table, Family: family}, &nftables.Chain{Name: chain})
			return all
		}
		if len(rules("kube-proxy", "services")) > 0 {
			*present = true
			for _, name := range []string{"service-ips", "no-endpoint-services"} {
				elements, _ := conn.GetSetElements(&nftables.Set{Table: &nftables.Table{Name: "kube-proxy", Family: family}, Name: name})
				for _, element := range elements {
					add(element.Key)
				}
			}
		} else if services := rules("nat", "KUBE-SERVICES"); len(services) > 0 {
			*present = true
			for _, rule := range slices.Concat(services, rules("filter", "KUBE-EXTERNAL-SERVICES")) {
				for _, e := range rule.Exprs {
					if compare, ok := e.(*expr.Cmp); ok {
						add(compare.Data)
					}
				}
			}
			found.ipvs = hasLink(announcer.IPVSLink)
		}
	}
	if found.ipvs {
		found.Addrs = append(found.Addrs, ipvsAddresses()...)
	}
	slices.SortFunc(found.Addrs, netip.Addr.Compare)
	found.Addrs = slices.Clone(slices.Compact(found.Addrs))
	o.last, o.generation = found, generation
}

func ipvsAddresses() (addrs []netip.Addr) {
	link, err := net.InterfaceByName(announcer.IPVSLink)
	if err != nil {
		return nil
	}
	listed, _ := link.Addrs()
	for _, x := range listed {
		if prefix, err := netip.ParsePrefix(x.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}

// sumChains changes when kube-proxy adds or removes a chain. It has one for each port and each endpoint.
func sumChains() (sum uint32) {
	chains, _ := (&nftables.Conn{}).ListChains()
	for _, chain := range chains {
		if chain.Table.Name == "kube-proxy" || strings.HasPrefix(chain.Name, "KUBE-S") {
			sum += crc32.ChecksumIEEE([]byte(chain.Name))
		}
	}
	return sum
}
