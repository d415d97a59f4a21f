//go:build linux

package main

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"purelb/test/lab"
)

func init() {
	register(scenario{name: "control-plane/failover", run: benchControlPlane, needs: []string{"kubeadm", "keepalived"}})
}

func benchControlPlane(b *bench) {
	c := lab.NewControlPlane(b, lab.Options{})
	f := &failoverLab{Lab: c.Lab, b: b, vips: []netip.Addr{c.Address}}
	c.StartAll(b, "agent", "--control-plane-address", c.Address.String())
	settle := func() *lab.Node {
		for _, n := range c.Nodes {
			if server := c.APIServers[n]; server == nil || !server.Running() {
				c.StartAPIServer(b, n)
			}
		}
		for _, n := range c.Nodes {
			n.Purelb.WaitMetric(b, "purelb_control_plane_api_server_ready", 3)
		}
		time.Sleep(3*time.Second + rand.N(time.Second)) // A server that has just recovered takes nothing.
		return c.WaitHolder(b, c.Address)
	}
	// untilMoved returns the time from a fault of the holder's API server to another node's announcement.
	untilMoved := func(fault func(*lab.Process)) time.Duration {
		holder, capture := settle(), c.Client.Capture(b)
		start := time.Now()
		fault(c.APIServers[holder])
		c.WaitHolder(b, c.Address, holder)
		c.APIServers[holder].Kill(b)
		for _, frame := range capture.Announcements(c.Address) {
			if frame.From != holder.Name {
				return frame.Time.Sub(start)
			}
		}
		b.Fatalf("the client saw no announcement")
		return 0
	}
	var power, death, hang []time.Duration
	for range b.size(3, 1) {
		death = append(death, untilMoved(func(p *lab.Process) { p.Kill(b) }))
		hang = append(hang, untilMoved(func(p *lab.Process) { p.Pause(b) }))
		holder := settle()
		power = append(power, f.cutPower(holder, f.vips, c.Address).gaps[0])
		f.boot(holder)
	}
	idle := idleWatchRecovery(b, c, settle(), f)
	theirs := f.keepalivedRounds(b.size(5, 1))
	b.report("Client's gap when the holder loses power", milliseconds(median(power)), atMost(500))
	b.note("keepalived's gap", milliseconds(median(theirs.gaps(0))))
	b.report("Until the address moves when the holder's API server dies", milliseconds(median(death)), atMost(3000))
	b.report("The same when it hangs", milliseconds(median(hang)), atMost(3000))
	b.note("Until an idle client-go watch notices a loss of power", figure{idle.Seconds(), "s"})
}

// idleWatchRecovery times a watch with client-go's own settings, which sends nothing until its keep-alive is due.
func idleWatchRecovery(b *bench, c *lab.ControlPlane, holder *lab.Node, f *failoverLab) time.Duration {
	config := rest.CopyConfig(c.REST)
	config.Dial = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = c.Client.Do(func() error {
			conn, err = (&net.Dialer{KeepAlive: 30 * time.Second}).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
	client, err := dynamic.NewForConfig(config)
	lab.Must(b, err)
	watch, err := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Watch(context.Background(), metav1.ListOptions{})
	lab.Must(b, err)
	defer watch.Stop()
	defer f.boot(holder)
	off := holder.PowerOff(b)
	<-watch.ResultChan() // There are no Secrets, so this is its end.
	return time.Since(off)
}
