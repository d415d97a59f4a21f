package doctor

import (
	"context"
	"os"
	"slices"
	"strings"

	"purelb/announcer"
	"purelb/internal/model"
	"purelb/internal/ops/validate"
	"purelb/internal/placement"
)

func (e *examiner) host(ctx context.Context) {
	if err := announcer.CheckCapabilities(); err != nil {
		e.add(validate.Fail, "Capabilities", "", "%v", err)
	} else {
		e.pass("Capabilities", "this process has CAP_NET_ADMIN and CAP_NET_RAW")
	}
	all, err := readLinks()
	if err != nil {
		e.add(validate.Fail, "Interfaces", "", "cannot read them: %v", err)
		return
	}
	settings := placement.SettingsFor(e.cfg, e.node)
	links := settings.Links(all, nil) // As the agent would choose them.
	e.identity(links)
	e.interfaces(links)
	e.pools(links)
	e.dhcp(ctx, links)
	e.leftovers(all)
	e.nodePorts(all)
	for _, f := range all.Check(links.InUse(), settings.Routers) {
		e.add(validate.Fail, "Settings", f.Fix, "%s", f.Message)
	}
	e.passIfClean("Settings", "no sysctl stands in the way")
	e.kubeProxy(ctx, all, links.InUse())
}

// identity checks that this machine is the Node that it takes itself for.
func (e *examiner) identity(links placement.Links) {
	if e.nodes == nil {
		return
	}
	hostname, _ := os.Hostname() // Without it, the addresses alone decide.
	switch problem := placement.CheckNodeName(e.nodeName, hostname, e.nodes, links); {
	case problem != nil:
		e.add(validate.Fail, "Node", problem.Fix, "%s", problem.Message)
	case slices.ContainsFunc(model.NodeAddresses(e.node), links.Has):
		e.pass("Node", "this machine is Node %s", e.nodeName)
	default:
		e.add(validate.Warn, "Node", "check --node-name, and kubelet's --node-ip", "none of the addresses of Node %s is on this machine", e.nodeName)
	}
}

func readLinks() (announcer.Links, error) {
	host, err := announcer.Open()
	if err != nil {
		return nil, err
	}
	defer host.Close()
	return host.Read()
}

func (e *examiner) kubeProxy(ctx context.Context, links, chosen announcer.Links) {
	mode := strings.TrimSpace(string(localPage(ctx, "http://127.0.0.1:10249/proxyMode", 32)))
	switch {
	case e.proxy.Unfit():
		e.add(validate.Fail, "kube-proxy", "restart it, and read its log", "the agent finds that it does not work here: %s", e.proxy)
	case mode == "ipvs" || (mode == "" && links.Named(announcer.IPVSLink) != nil):
		if slices.ContainsFunc(chosen, func(l announcer.Link) bool { return links.AnswersForAll(&l) }) {
			e.add(validate.Fail, "kube-proxy", "set ipvs.strictARP to true in its configuration", "it is in IPVS mode without strictARP, so every node answers for every address")
		} else {
			e.pass("kube-proxy", "it is in IPVS mode, with strict ARP")
		}
	case mode == "":
		e.add(validate.Warn, "kube-proxy", "start it, unless the CNI forwards Service traffic in its place", "it does not answer on 127.0.0.1:10249, and purelb forwards no packets itself")
	default:
		e.pass("kube-proxy", "it is in %s mode", mode)
	}
}
