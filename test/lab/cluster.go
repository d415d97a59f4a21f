//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"purelb/internal/kube"
	"purelb/internal/ops/install"
)

const (
	// Namespace is where purelb is installed.
	Namespace = "purelb-system"
	apiPort   = 6443
)

// ctx is for the lab's own requests, which have timeouts.
var ctx = context.Background()

// Cluster is an API server with its etcd.
type Cluster struct {
	// APIHost runs them.
	APIHost *Host
	// Kubeconfig is the path of an administrator's self-contained kubeconfig, which works on every host.
	Kubeconfig string
	// Kube is an administrator's client. It dials from APIHost, so no network fault cuts it off.
	Kube *kube.Client
	// REST is the configuration behind Kube.
	REST *rest.Config

	lab       *Lab
	dir       string
	apiserver *Process
	starts    []period
}

// AddCluster starts another, empty cluster without nodes, on a new host of the LAN whose addresses end in number.
// For purelb to use it, put "KUBECONFIG="+c.Kubeconfig in the daemon's Env.
func (l *Lab) AddCluster(t T, name string, number int) *Cluster {
	t.Helper()
	return l.newCluster(t, l.LAN.AddHost(t, name, number))
}

func (l *Lab) newCluster(t T, host *Host) *Cluster {
	t.Helper()
	c := &Cluster{APIHost: host, lab: l, dir: filepath.Join(l.dir, host.Name, "cluster")}
	Must(t, os.MkdirAll(c.dir, 0o755))
	c.writeCredentials(t)
	c.REST.Dial, c.REST.QPS = host.Dial, -1
	var err error
	c.Kube, err = kube.NewClient(c.REST, zap.NewNop())
	Must(t, err)
	host.atBoot(t, func(t T) {
		host.Start(t, "etcd", "--data-dir", c.path("etcd"), "--unsafe-no-fsync", "--log-level=warn",
			"--election-timeout=100", "--heartbeat-interval=10", "--watch-progress-notify-interval=5s")
		c.StartAPI(t)
	})
	return c
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// Server returns the API server's URL.
func (c *Cluster) Server() string {
	return "https://" + net.JoinHostPort(c.APIHost.IPv4.String(), strconv.Itoa(apiPort))
}

// StartAPI undoes StopAPI, and waits until the API server is ready.
func (c *Cluster) StartAPI(t T) {
	t.Helper()
	Eventually(t, "etcd", func() error { // The API server would wait a whole second between its tries.
		_, err := c.APIHost.Get("http://127.0.0.1:2379/health")
		return err
	})
	defer func(from time.Time) { c.starts = append(c.starts, period{from, time.Now()}) }(time.Now())
	c.apiserver = c.APIHost.Spawn(t, Command{Env: []string{"GOGC=300"}, Args: []string{
		"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
		"--advertise-address=" + c.APIHost.IPv4.String(), "--secure-port=" + strconv.Itoa(apiPort),
		"--tls-cert-file=" + c.path("tls.crt"), "--tls-private-key-file=" + c.path("tls.key"),
		"--token-auth-file=" + c.path("tokens"), "--authorization-mode=RBAC",
		"--service-account-key-file=" + c.path("tls.key"), "--service-account-signing-key-file=" + c.path("tls.key"),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=10.96.0.0/16,fd00:96::/108", "--service-node-port-range=20000-32767",
		"--allow-privileged", "--kubelet-preferred-address-types=InternalIP",
		"--disable-admission-plugins=TaintNodesByCondition", // No controller would take the taint off again.
		"--audit-policy-file=" + c.path("audit.yaml"), "--audit-log-path=" + c.path("audit.log"), "--audit-log-maxsize=10000",
	}})
	client, err := rest.HTTPClientFor(c.REST)
	Must(t, err)
	c.apiserver.waitServing(t, "the API server", func() error {
		// The Service appears last, once Services can be created.
		for _, path := range []string{"/readyz", "/api/v1/namespaces/default/services/kubernetes"} {
			if _, err := get(client, c.Server()+path); err != nil {
				return err
			}
		}
		return nil
	})
}

// StartControllers starts the controller manager and the scheduler, for tests that run kubelets.
// Name both programs in Main.
func (c *Cluster) StartControllers(t T) {
	t.Helper()
	common := []string{"--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	c.APIHost.Start(t, append([]string{"kube-scheduler"}, common...)...)
	c.APIHost.Start(t, append([]string{"kube-controller-manager", "--flex-volume-plugin-dir", c.path("flex"),
		"--service-account-private-key-file", c.path("tls.key"), "--root-ca-file", c.path("tls.crt")}, common...)...)
}

// StopAPI kills the API server, so that its port refuses connections.
func (c *Cluster) StopAPI(t T) {
	t.Helper()
	c.apiserver.Kill(t)
}

// CutAPI silently drops the packets between the API server and some other hosts, until HealAPI.
func (c *Cluster) CutAPI(t T, hosts ...*Host) {
	t.Helper()
	for _, h := range hosts {
		c.APIHost.Nft(t, fmt.Sprintf(`table ip lab_api {
			chain in { type filter hook input priority 0; ip saddr %[1]s tcp dport %[2]d drop; }
			chain out { type filter hook output priority 0; ip daddr %[1]s tcp sport %[2]d drop; }
		}`, h.IPv4, apiPort))
	}
}

// HealAPI undoes every CutAPI.
func (c *Cluster) HealAPI(t T) {
	t.Helper()
	c.APIHost.Nft(t, "add table ip lab_api\ndelete table ip lab_api\n")
}

// Operator runs a command on the control host with an administrator's KUBECONFIG, whether or not it succeeds.
func (c *Cluster) Operator(t T, command Command) Result {
	t.Helper()
	command.Env = append([]string{"KUBECONFIG=" + c.Kubeconfig}, command.Env...)
	return c.lab.Control.Exec(t, command)
}

// CLI runs purelb as an operator would, whether or not it succeeds.
func (c *Cluster) CLI(t T, args ...string) Result {
	t.Helper()
	return c.Operator(t, Command{Args: append([]string{"purelb"}, args...)})
}

// Kubectl runs a kubectl command that must succeed, and returns its output. To poll, Kube is much cheaper.
func (c *Cluster) Kubectl(t T, args ...string) string {
	t.Helper()
	return c.Operator(t, Command{Args: append([]string{"kubectl"}, args...)}).OK(t)
}

// Apply applies YAML documents with kubectl, which must accept them.
func (c *Cluster) Apply(t T, manifest string) {
	t.Helper()
	c.TryApply(t, manifest).OK(t)
}

// TryApply is Apply for documents that may be refused.
func (c *Cluster) TryApply(t T, manifest string) Result {
	t.Helper()
	return c.Operator(t, Command{Args: []string{"kubectl", "apply", "--validate=strict", "-f", "-"}, Stdin: manifest})
}

// Install creates the namespace, the CRDs and the roles that ship, with those of some optional features.
// New does this unless the lab is Bare.
func (c *Cluster) Install(t T, enable ...string) {
	t.Helper()
	manifests, err := install.Manifests(install.Options{Namespace: Namespace, Enable: enable, ForeignCRDs: true})
	Must(t, err)
	_, err = install.CreateMissing(ctx, c.Kube, manifests)
	Must(t, err)
	c.WaitCRDs(t)
}

// WaitCRDs waits until the API server has accepted every CRD that it has been given.
func (c *Cluster) WaitCRDs(t T) {
	t.Helper()
	Eventually(t, "the CRDs", func() error {
		crds, err := kube.CRDs.In(c.Kube, "").List(ctx)
		for _, crd := range crds {
			if !crd.Established() {
				return fmt.Errorf("%s is not established", crd.Name)
			}
		}
		return err
	})
}

func (l *Lab) daemonEnv() []string {
	env := []string{"KUBECONFIG=" + l.path("purelb.kubeconfig")}
	if !l.options.Bare {
		env = append(env, "PURELB_INSTALL_CRDS=false")
	}
	return env
}

// get returns the body of a page. Any status but 200 is an error.
func get(client *http.Client, url string) (string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}
