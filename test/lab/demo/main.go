//go:build linux

// Command demo shows a Service getting an address, and keeping it through a drain and a loss of power.
// Run it with `make demo`.
package main

import (
	"fmt"
	"net/netip"
	"os"
	"time"

	"purelb/test/lab"
)

const group = `apiVersion: purelb.io/v2
kind: ServiceGroup
metadata:
  name: default
  namespace: purelb-system
spec:
  local:
    v4pools:
    - subnet: 192.168.1.0/24
      pool: 192.168.1.240-192.168.1.250
`

func main() {
	lab.Enter()
	if !lab.Run("demo", demo) {
		os.Exit(1)
	}
	step("Done. The cluster and its network are gone.")
}

func demo(t lab.T) {
	step("Starting a Kubernetes API server, three nodes and a client in private network namespaces")
	l := lab.New(t, lab.Options{KubeProxy: true, Bare: true})

	step("Running `purelb all` on each node")
	l.StartAll(t)

	step("Applying a pool of addresses")
	fmt.Print(group)
	l.Apply(t, group)

	step("Creating a LoadBalancer Service")
	l.CreateService(t, lab.Service{Name: "web"})
	vip := l.WaitAddresses(t, "web", 1)[0]
	fmt.Print(l.Kubectl(t, "get", "service", "web"))

	step("Fetching http://%s/ from the client", vip)
	holder := fetch(t, l, vip)

	if err := l.RingsWork(t); err != nil {
		step("Leaving out the drain under a long download, since %v", err)
	} else {
		drainUnderDownload(t, l, holder, vip)
		holder = fetch(t, l, vip)
	}

	ping := l.Client.Ping(t, vip)
	l.WaitStandbys(t, holder, vip)
	step("Cutting the power of %s, while the client pings every %v", holder.Name, lab.PingInterval)
	holder.PowerOff(t)
	gap := ping.Gap(t)
	fetch(t, l, vip)
	fmt.Printf("The client went without an answer for %v.\n", gap.Round(time.Millisecond))
}

func drainUnderDownload(t lab.T, l *lab.Lab, holder *lab.Node, vip netip.Addr) {
	l.WaitRing(t, l.Nodes, vip)
	step("Starting a long download, and draining %s under it", holder.Name)
	download := l.Client.Download(t, vip, 5*time.Millisecond)
	download.WaitMore(t, 5<<20)
	fmt.Print(l.CLI(t, "drain", holder.Name).OK(t))
	moved := download.Received()
	download.WaitMore(t, 10<<20)
	fmt.Printf("The download goes on, on the same connection: %d MiB by the end of the drain, %d MiB now.\n", moved>>20, download.Received()>>20)
	download.Stop()
	fmt.Print(l.CLI(t, "undrain", holder.Name).OK(t))
}

func fetch(t lab.T, l *lab.Lab, vip netip.Addr) *lab.Node {
	l.Client.WaitFetch(t, vip)
	page, err := l.Client.Get("http://" + vip.String())
	if err != nil {
		t.Fatalf("%v", err)
	}
	holder := l.WaitHolder(t, vip)
	fmt.Printf("%s answers ARP for %s, and the page reads: %s", holder.Name, vip, page)
	return holder
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }
