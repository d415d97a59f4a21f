package kubevip

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/base/safetext"
	"purelb/internal/model/marks"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
)

// containerLists has the path of the containers in each kind that kube-vip runs as.
var containerLists = map[string]string{"DaemonSet": "spec.template.spec.containers", "Pod": "spec.containers"}

// agentOf finds kube-vip's container in a DaemonSet or a static pod. The path is empty if there is none.
func agentOf(d *manifest.Document) (container corev1.Container, path string) {
	if list, ok := containerLists[d.Kind]; ok {
		for path, item := range d.Items(list) {
			var c corev1.Container
			if json.Unmarshal(item.JSON(), &c) == nil && IsContainer(c) {
				return c, path
			}
		}
	}
	return container, ""
}

// unreportedVariables get no note: they are converted, or purelb does their work in its own way.
var unreportedVariables = strings.Fields(`svc_enable svc_election svc_leasename vip_arp vip_arpRate vip_interface vip_servicesinterface vip_subnet vip_cidr
	vip_nodename vip_loglevel vip_leaderelection vip_leasename vip_leaseduration vip_renewdeadline vip_retryperiod prometheus_server dns_mode
	address vip_address port cp_namespace bgp_enable`)

// bgpVariables describe the sessions, which come up only if each value is right.
var bgpVariables = []string{"bgp_as", "bgp_peers", "bgp_peeraddress", "bgp_peeras", "bgp_peerpass"}

var unreportedFlags = []string{"--services", "--controlplane", "--arp", "--leaderElection"}

func (c *converter) readSettings(d *manifest.Document, container corev1.Container, path string) {
	env := map[string]string{}
	for _, v := range container.Env {
		env[v.Name] = v.Value
	}
	if len(container.EnvFrom) > 0 {
		c.note(d, path+".envFrom", "the settings in it are not read", "if any concern Services, write them under env")
	}
	if !ServesServices(container) {
		c.note(d, path, "it is left out, because this kube-vip serves no Services", "keep it running")
		return
	}
	for _, arg := range slices.Concat(container.Command, container.Args) {
		// Only the flag's name is shown, since its value may be a password.
		if flag, _, _ := strings.Cut(arg, "="); strings.HasPrefix(flag, "--") && !slices.Contains(unreportedFlags, flag) {
			c.note(d, path+".args", "the flag "+safetext.Short(flag)+" is not read", "if it concerns Services, write its variable under env")
		}
	}
	for i, v := range container.Env {
		field := fmt.Sprintf("%s.env[%d]", path, i)
		switch {
		case v.ValueFrom != nil && slices.Contains(bgpVariables, v.Name) && IsOn(env["bgp_enable"]):
			c.Fail(d, field, "BGP needs "+v.Name+", and valueFrom is not read", "write the value here, and convert that file")
		case v.ValueFrom != nil && v.Name != "vip_nodename":
			c.note(d, field, safetext.Short(v.Name)+" is left out, because valueFrom is not read", "if it concerns Services, write the value here")
		case slices.Contains(unreportedVariables, v.Name), slices.Contains(bgpVariables, v.Name), v.Value == "", v.Value == "false":
		case v.Name == "cp_enable":
			c.note(d, field, "this kube-vip also holds the control plane's address, so it must stay", "once purelb runs, set its svc_enable to false")
		case v.Name == "lb_class_only":
			c.note(d, field, "kube-vip left Services without a class alone", "run purelb with --default-announcer=none, and "+marks.FlagForClass(Class(env)))
		case v.Name == "lb_class_name":
			c.note(d, field, "kube-vip served the class "+safetext.Quote(v.Value), "if Services have it, run purelb with "+marks.FlagForClass(v.Value))
		case v.Name == "vip_routingtable":
			c.note(d, field, "routed addresses go on the interface kube-lb0, and into no routing table", "have your routing daemon import them from there")
		default:
			c.note(d, field, "no equivalent: "+safetext.Short(v.Name)+" is left out", "see whether you need it")
		}
	}
	if name := cmp.Or(env["vip_servicesinterface"], env["vip_interface"]); name != "" {
		c.agent.LocalInterface = "^" + regexp.QuoteMeta(name) + "$"
	}
	c.class = Class(env)
	c.routed = IsOn(env["bgp_enable"]) || IsOn(env["vip_routingtable"])
	if IsOn(env["bgp_enable"]) {
		c.readBGP(d, path+".env", env)
	}
}

// bgpPeer matches ADDRESS:AS:PASSWORD:MULTIHOP, with an IPv6 address in brackets.
var bgpPeer = regexp.MustCompile(`^(?:\[([^]]+)\]|([^:]+)):(\d+)(?::([^:]*))?(?::([^:]*))?$`)

func (c *converter) readBGP(d *manifest.Document, field string, env map[string]string) {
	asn := func(text string) int64 {
		number, _ := strconv.ParseInt(cmp.Or(text, "65000"), 10, 64) // Validation refuses the 0 of a bad one.
		return number
	}
	var spec bgpv1.BGPConfigurationSpec
	spec.Global.ASN = asn(env["bgp_as"])
	addPeer := func(address, as, password string, multihop bool) {
		n := bgpv1.Neighbor{Config: bgpv1.NeighborConfig{NeighborAddress: address, PeerAsn: asn(as)}}
		n.Config.AuthPassword = password
		if multihop {
			n.EbgpMultihop = &bgpv1.EbgpMultihop{Enabled: true}
		}
		spec.Neighbors = append(spec.Neighbors, n)
	}
	for i, text := range splitList(env["bgp_peers"]) {
		parts := bgpPeer.FindStringSubmatch(strings.TrimSpace(text))
		if parts == nil { // The text may hold a password, so it is not quoted.
			c.Fail(d, field, fmt.Sprintf("peer %d of bgp_peers cannot be read", i+1), "write it as ADDRESS:AS:PASSWORD:MULTIHOP")
			return
		}
		addPeer(parts[1]+parts[2], parts[3], parts[4], IsOn(parts[5]))
	}
	if env["bgp_peeraddress"] != "" && len(spec.Neighbors) == 0 {
		addPeer(env["bgp_peeraddress"], env["bgp_peeras"], env["bgp_peerpass"], false)
	}
	if len(spec.Neighbors) == 0 {
		c.Fail(d, field, "BGP is on, but neither bgp_peers nor bgp_peeraddress has a value here", "write the peers into one of them, and convert that file")
		return
	}
	c.add(d, convert.NewBGPConfiguration(c.namespace, spec))
}
