// Package kubevip converts kube-vip's configuration to purelb's objects: the pools in the ConfigMap of its
// cloud provider, and the settings of its DaemonSet or static pod.
package kubevip

import (
	"bytes"
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/model/marks"
	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
)

// ConfigMapName is the name of the ConfigMap with the pools.
const ConfigMapName = "kubevip"

// IsOn reads one of kube-vip's switches.
func IsOn(value string) bool {
	on, _ := strconv.ParseBool(value)
	return on
}

// IsContainer reports whether c runs kube-vip itself.
func IsContainer(c corev1.Container) bool {
	return c.Name == "kube-vip" || strings.Contains(c.Image, "/kube-vip:") || strings.Contains(c.Image, "/kube-vip@")
}

// ServesServices reports whether c is a kube-vip that announces Services.
func ServesServices(c corev1.Container) bool {
	return IsContainer(c) && isSet(c, "svc_enable", "--services")
}

// MayHoldControlPlane is false only if c's own text shows that it does not hold the control plane's address.
func MayHoldControlPlane(c corev1.Container) bool {
	indirect := func(v corev1.EnvVar) bool { return v.Name == "cp_enable" && v.ValueFrom != nil }
	return isSet(c, "cp_enable", "--controlplane") || len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, indirect)
}

// isSet reads a switch that has both a variable and a flag. The variable wins.
func isSet(c corev1.Container, variable, flag string) bool {
	if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == variable && v.Value != "" }); i >= 0 {
		return IsOn(c.Env[i].Value)
	}
	return slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return arg == flag || arg == flag+"=true" })
}

// Class returns the loadBalancerClass that a kube-vip with these variables serves.
func Class(env map[string]string) string { return cmp.Or(env["lb_class_name"], marks.KubeVIPClass) }

// IsConfiguration reports whether Convert reads d.
func IsConfiguration(d *manifest.Document) bool {
	_, path := agentOf(d)
	return path != "" || d.APIVersion == "v1" && (d.Kind == "ConfigMap" && d.Name == ConfigMapName || hasPool(d))
}

var poolEntry = regexp.MustCompile(`"(cidr|range)-[a-z0-9-]+":"[0-9a-fA-F]*([.:][0-9a-fA-F]*){2,}[-/]`)

// hasPool recognises the ConfigMap by its content, since the cloud provider can be told another name.
func hasPool(d *manifest.Document) bool {
	data := d.Section("data")
	return data != nil && poolEntry.Match(data.JSON())
}

type converter struct {
	manifest.Outcome
	namespace string
	subnets   []netip.Prefix
	// routed is set if kube-vip announced by BGP or a routing table.
	routed bool
	// class is the loadBalancerClass that kube-vip served.
	class  string
	agent  purelbv2.AgentSettings
	groups []*group
}

// Convert converts the documents for which IsConfiguration is true. The addresses that services name outside
// every pool get a group too. subnets are the nodes' own, where they are known.
func Convert(sources []*manifest.Document, services []*corev1.Service, namespace string, subnets []netip.Prefix) manifest.Outcome {
	c := &converter{namespace: namespace, subnets: subnets, class: marks.KubeVIPClass}
	for _, d := range sources {
		if container, path := agentOf(d); path != "" {
			c.readSettings(d, container, path)
		} else {
			c.readPools(d)
		}
	}
	c.addNamedAddresses(sources[0], services)
	for _, g := range c.groups {
		c.add(g.source, c.serviceGroup(g))
	}
	if c.agent.LocalInterface != "" || len(c.agent.Interfaces) > 0 {
		c.add(sources[0], convert.NewLBNodeAgent(c.namespace, c.agent))
	}
	return c.Outcome
}

func (c *converter) add(source *manifest.Document, object metav1.Object) {
	d := manifest.FromObjects(object)[0].Declared()
	d.File = source.File
	// Each control node has a static pod with the same settings.
	if !slices.ContainsFunc(c.Documents, func(other *manifest.Document) bool { return bytes.Equal(other.JSON(), d.JSON()) }) {
		c.Documents = append(c.Documents, d)
	}
}

func (c *converter) note(d *manifest.Document, field, message, fix string) {
	if p := d.Problem(field, message, fix); len(c.Notes) < manifest.MaxProblems && !slices.Contains(c.Notes, p) {
		c.Notes = append(c.Notes, p)
	}
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
}
