//go:build linux

package lab

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"purelb/internal/kube"
)

// ControlPlane is a lab in which each of three nodes can run an API server, on one etcd, with certificates
// from the real kubeadm. Every kubeconfig names Address, so nothing works until purelb holds that.
type ControlPlane struct {
	*Lab
	Address netip.Addr
	// Etcd runs on the control host, and APIServers has each node's latest.
	Etcd       *Process
	APIServers map[*Node]*Process
}

// NewControlPlane starts the hosts and etcd. Name "kubeadm" in Main. Any nodes after the third are workers.
func NewControlPlane(t T, options Options) *ControlPlane {
	t.Helper()
	options.ExpectRefusals = true // These servers keep no audit log.
	l := newHosts(t, options)
	c := &ControlPlane{Lab: l, Address: netip.MustParseAddr("192.168.1.10"), APIServers: map[*Node]*Process{}}
	l.Cluster = &Cluster{APIHost: l.Control, lab: l, dir: filepath.Join(l.dir, "cluster")}
	c.Etcd = l.Control.Start(t, "etcd", "--data-dir", l.path("etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls="+c.etcdURL())
	for _, n := range l.Nodes[:3] {
		Must(t, os.MkdirAll(c.pki(n, ""), 0o700))
		if n == l.Nodes[0] {
			c.kubeadm(t, n, "init", "phase", "certs", "ca")
			n.Run(t, "kubeadm", "init", "phase", "certs", "sa", "--cert-dir", c.pki(n, ""))
		}
		for _, shared := range []string{"ca.crt", "ca.key", "sa.key", "sa.pub"} {
			Must(t, os.WriteFile(c.pki(n, shared), []byte(ReadFile(t, c.pki(l.Nodes[0], shared))), 0o600))
		}
		c.kubeadm(t, n, "init", "phase", "certs", "apiserver")
	}
	c.kubeadm(t, l.Nodes[0], "init", "phase", "kubeconfig", "super-admin", "--kubeconfig-dir", l.Cluster.dir)
	l.Kubeconfig = l.path("super-admin.conf")
	var err error
	l.REST, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig)
	Must(t, err)
	l.REST.Dial, l.REST.QPS = l.Control.Dial, -1
	c.Reconnect(t)
	return c
}

// Reconnect replaces Kube, whose connection may be to a server that has hung or lost the address.
func (c *ControlPlane) Reconnect(t T) {
	t.Helper()
	var err error
	c.Kube, err = kube.NewClient(c.REST, zap.NewNop())
	Must(t, err)
}

func (c *ControlPlane) etcdURL() string { return fmt.Sprintf("http://%s:2379", c.Control.IPv4) }

func (c *ControlPlane) pki(n *Node, file string) string { return c.path(filepath.Join(n.Name, file)) }

func (c *ControlPlane) kubeadm(t T, n *Node, args ...string) string {
	t.Helper()
	config := c.WriteFile(t, "kubeadm.yaml", fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
controlPlaneEndpoint: %s
certificatesDir: %s
encryptionAlgorithm: ECDSA-P256
`, n.IPv4, strings.TrimSpace(n.Run(t, "kubeadm", "version", "-o", "short")), c.Address, c.pki(n, "")))
	return n.Run(t, append([]string{"kubeadm"}, append(args, "--config", config)...)...)
}

// StartAPIServer starts a node's API server, and waits until it is ready.
func (c *ControlPlane) StartAPIServer(t T, n *Node, flags ...string) {
	t.Helper()
	c.APIServers[n] = n.Spawn(t, Command{Env: []string{"GOGC=300"}, Args: append([]string{
		"kube-apiserver", "--etcd-servers=" + c.etcdURL(), "--advertise-address=" + n.IPv4.String(),
		"--tls-cert-file=" + c.pki(n, "apiserver.crt"), "--tls-private-key-file=" + c.pki(n, "apiserver.key"),
		"--client-ca-file=" + c.pki(n, "ca.crt"), "--authorization-mode=RBAC",
		"--service-account-key-file=" + c.pki(n, "sa.pub"), "--service-account-signing-key-file=" + c.pki(n, "sa.key"),
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/16,fd00:96::/108",
		"--disable-admission-plugins=TaintNodesByCondition",
	}, flags...)})
	client, err := rest.HTTPClientFor(c.REST)
	Must(t, err)
	c.APIServers[n].waitServing(t, "the API server on "+n.Name, func() error {
		_, err := get(client, "https://"+netip.AddrPortFrom(n.IPv4, apiPort).String()+"/readyz")
		return err
	})
}

// Join registers the Nodes and installs purelb's objects, through Address. Then it writes the kubeconfig that the
// daemons have been looking for, which has only their rights.
func (c *ControlPlane) Join(t T) {
	t.Helper()
	for _, n := range c.Nodes {
		n.join(t)
	}
	c.Install(t)
	kubeconfig := c.kubeadm(t, c.Nodes[0], "kubeconfig", "user", "--client-name", daemonUser)
	Must(t, os.WriteFile(c.path("purelb.kubeconfig"), []byte(kubeconfig), 0o600))
}
