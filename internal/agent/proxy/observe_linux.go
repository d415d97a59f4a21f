package proxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"purelb/internal/agent/nft"
	"purelb/internal/base/wake"
)

type observer struct {
	client http.Client
	// netfilter is nil where the kernel has no nftables.
	netfilter *netlink.Conn

	last Observation
	// generation is that of the kernel's rules when last was read from them.
	generation string
	// legacy is set once kube-proxy has had rules in legacy iptables.
	legacy bool
	// answered is set while the health port has answered, and nothing shows that kube-proxy runs on without it.
	answered bool
	// chains sums up the names of kube-proxy's chains, as they were when the port fell silent.
	chains uint32
}

// Watch looks at this node's kube-proxy now and at each [Interval], and calls seen with the result, until ctx ends.
func Watch(ctx context.Context, seen func(Observation)) {
	o := &observer{client: http.Client{Timeout: time.Second, Transport: &http.Transport{}}}
	defer o.client.CloseIdleConnections()
	if socket, err := netlink.Dial(unix.NETLINK_NETFILTER, nil); err == nil {
		defer socket.Close()
		o.netfilter = socket
	}
	for pause := time.Duration(0); wake.Sleep(ctx, pause); pause = Interval {
		seen(o.observe(ctx))
	}
}

// observe asks kube-proxy's health port, and reads its rules if any rule in the kernel has changed.
func (o *observer) observe(ctx context.Context) Observation {
	generation := o.readGeneration()
	changed := generation != o.generation
	if generation != "" && (changed || o.last.IPVS) {
		o.last.ProxyRules, o.last.Hidden, o.generation = nft.ReadProxyRules(), false, generation
	}
	o.last.Health = o.askHealth(ctx)
	switch {
	case o.last.Health != Silent:
		o.answered, o.last.DeadSince = true, time.Time{}
	case o.answered && o.last.DeadSince.IsZero():
		o.last.DeadSince, o.chains = time.Now(), nft.SumProxyChains()
	case o.answered && changed && o.chains != nft.SumProxyChains():
		o.answered, o.last.DeadSince = false, time.Time{} // kube-proxy works on, with its port moved or turned off.
	}
	if !o.last.hasRules() {
		// Legacy iptables can only be read whole, so once kube-proxy has been found there it is not read again.
		o.legacy = o.legacy || nft.ProxyUsesLegacy()
		o.last.Hidden = generation == "" || o.legacy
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

func (o *observer) askHealth(ctx context.Context) Health {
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
func (o *observer) readGeneration() string {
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
