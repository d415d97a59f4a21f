//go:build linux

package metallb

import (
	"fmt"
	"strings"
	"testing"

	"purelb/internal/kinds"
	"purelb/test/lab"
)

func TestAnExternalPeerMayNotBeInOurOwnAS(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 1, Enable: []string{"metallb"}})
	node := l.Nodes[0]
	tor := l.Router.StartBird(t)
	l.Apply(t, object("v1beta2 BGPPeer", "tor", fmt.Sprintf("myASN: 64500, dynamicASN: external, peerAddress: %s, connectTime: 1s", l.Router.IPv4))+
		object("IPAddressPool", "wan", "addresses: [203.0.113.1/32]")+
		object("BGPAdvertisement", "all", "ipAddressPools: [wan]"))
	l.StartAll(t, "all", "--metallb")
	l.CreateExpecting(t, lab.Service{Name: "web"}, "203.0.113.1")

	tor.Configure(t, lab.BirdPeer("a", node.IPv4, "local as 64500; neighbor as 64500; debug { routes, packets };"))
	lab.Eventually(t, "the peer to be turned away three times, and the status to say why", func() error {
		obj, err := kinds.BGPNodeStatuses.In(l.Kube, "").Get(t.Context(), node.Name)
		if err != nil {
			return err
		}
		s, attempts := obj.Status, strings.Count(tor.Log(), "Got OPEN")
		if attempts < 3 || s.Healthy || len(s.Neighbors) != 1 || !strings.Contains(s.Neighbors[0].LastError, "wrong ASN: the peer is in our own AS") {
			return fmt.Errorf("after %d attempts the neighbors are %+v", attempts, s.Neighbors)
		}
		return nil
	})
	if log := tor.Log(); strings.Contains(log, "203.0.113.1/32") {
		t.Errorf("the peer got a route:\n%s", log)
	}
	if strings.Contains(node.Purelb.Log(), "BGP session is up") {
		t.Error("the node counted the session as up")
	}
	lab.WantText(t, l.CLI(t, "migrate", "--cluster", "--dry-run").OK(t), "spec.dynamicASN", "including our own, 64500")

	tor.Configure(t, lab.BirdPeer("a", node.IPv4, "local as 64999; neighbor as 64500;"))
	waitRoutes(t, tor, "203.0.113.1/32", "a 100")
}
