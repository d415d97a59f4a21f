package read

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// dhcp makes p a pool of leased addresses, which are announced like local ones.
func (k *checker) dhcp(p *model.Pool, spec *purelbv2.DHCPSpec) {
	p.Type, p.Routes, p.BySubnet = model.TypeLocal, nil, false
	p.DHCP = &model.DHCP{Interface: spec.Interface, ClusterName: spec.ClusterName, UseNodeMAC: spec.UseNodeMAC}
	if spec.Interface != "" && k.check("spec.dhcp.interface", checkLinkName(spec.Interface)) {
		p.Local = []model.LocalRule{{Interfaces: []string{spec.Interface}}}
	}
	const field = "spec.dhcp.clusterName"
	if spec.ClusterName != "" && k.check(field, base.CheckFilledIn(spec.ClusterName)) && len(validation.IsDNS1123Subdomain(spec.ClusterName)) > 0 {
		k.fail(field, "write at most 253 small letters, digits, hyphens and dots", "%s is not a valid name", safetext.Quote(spec.ClusterName))
	}
}
