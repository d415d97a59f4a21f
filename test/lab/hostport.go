//go:build linux

package lab

import "fmt"

// IPTables are the programs that kube-proxy's iptables mode and portmap run.
var IPTables = []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"}

// AddHostPort has the CNI plugin portmap give the node's pod a TCP hostPort, which leads to its web server, until t
// ends. Name "portmap" and IPTables in Main.
func (n *Node) AddHostPort(t T, port int) {
	t.Helper()
	v4, v6 := n.own.addresses(2)
	config := fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "pods", "type": "portmap",
		"runtimeConfig": {"portMappings": [{"hostPort": %d, "containerPort": %d, "protocol": "tcp"}]},
		"prevResult": {"cniVersion": "1.0.0", "interfaces": [{"name": "eth0", "sandbox": "pod"}],
			"ips": [{"address": "%s/24", "interface": 0}, {"address": "%s/64", "interface": 0}]}}`, port, backendHTTPPort, v4, v6)
	portmap := func(command string) {
		n.Exec(t, Command{Args: []string{"portmap"}, Stdin: config, Env: []string{
			"CNI_COMMAND=" + command, fmt.Sprint("CNI_CONTAINERID=port", port), "CNI_NETNS=pod", "CNI_IFNAME=eth0", "CNI_PATH=/",
		}}).OK(t)
	}
	portmap("ADD")
	t.Cleanup(func() { portmap("DEL") })
}
