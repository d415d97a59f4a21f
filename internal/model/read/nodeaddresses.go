package read

import (
	"k8s.io/apimachinery/pkg/labels"

	"purelb/crds/purelbv2"
	"purelb/internal/model"
)

// nodeAddresses makes p a pool of the nodes' own addresses, which nobody announces.
func (k *checker) nodeAddresses(p *model.Pool, spec *purelbv2.NodeAddressesSpec) {
	p.Type, p.Local, p.Routes, p.BySubnet = model.TypeNodes, nil, nil, false
	p.OnNodes = &model.OnNodes{Nodes: labels.Everything()}
	if spec.NodeSelector != nil {
		p.OnNodes.Nodes = k.selector("spec.nodeAddresses.nodeSelector", spec.NodeSelector)
	}
	for field, port := range items(k, "spec.nodeAddresses.allowPorts", spec.AllowPorts) {
		p.OnNodes.AllowPorts = append(p.OnNodes.AllowPorts, uint16(k.inRange(field, int64(port), 1, 65535)))
	}
}
