package read

import (
	"strings"
	"testing"

	"purelb/crds/purelbv2"
	"purelb/internal/model"
)

func TestDHCPMistakes(t *testing.T) {
	for spec, want := range map[purelbv2.DHCPSpec]string{
		{Interface: "eth0 eth1"}: "spec.dhcp.interface",
		{ClusterName: "${SITE}"}: "spec.dhcp.clusterName",
		{ClusterName: "shop/12"}: `spec.dhcp.clusterName: "shop/12" is not a valid name`,
	} {
		var k checker
		k.dhcp(&model.Pool{}, &spec)
		if got := model.Summary(k.problems); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want %q", spec, got, want)
		}
	}
}
