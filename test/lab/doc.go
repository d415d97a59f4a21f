//go:build linux

// Package lab builds throw-away Kubernetes clusters in private network namespaces, for the demo, the
// end-to-end tests and the benchmarks.
//
// etcd, kube-apiserver, kube-proxy, the kernel and the purelb binary are real. There is no kubelet and no
// controller manager: Nodes and EndpointSlices are made by hand, and a deleted Namespace never goes away.
// Nothing has a route out, and the kernel removes everything when the program ends, however it ends.
//
//	func TestMain(m *testing.M) { lab.Main(m) }
//
//	func TestFailover(t *testing.T) {
//		l := lab.New(t, lab.Options{KubeProxy: true})
//		l.StartAll(t)
//		l.Apply(t, lab.DefaultGroup)
//		l.CreateService(t, lab.Service{Name: "web"})
//		vip := l.WaitAddresses(t, "web", 1)[0]
//		l.Client.WaitFetch(t, vip)
//		holder := l.WaitHolder(t, vip)
//		l.WaitStandbys(t, holder, vip)
//		holder.PowerOff(t)
//		l.Client.WaitFetch(t, vip)
//	}
//
// Whatever can fail takes the running test or subtest as its first argument, and fails it.
//
// Every lab has this LAN, on eth0 of each host:
//
//	router   192.168.1.1    2001:db8:1::1    everyone's default gateway
//	control  192.168.1.2    2001:db8:1::2    the API server, the operator's commands, the default backend
//	         192.168.1.3                     reserved: WhoHas asks from here
//	node-a   192.168.1.11   2001:db8:1::11   node-b is .12 and ::12, and so on
//	client   192.168.1.100  2001:db8:1::100
//
// Each host has its own network stack, host name, boot ID, /run and /sys.
//
// Two environment variables matter. LAB_PURELB names a purelb binary to use in place of one built from the
// checkout. LAB_LOGS names a directory that gets every log in full; without it, a failed test prints their ends.
package lab
