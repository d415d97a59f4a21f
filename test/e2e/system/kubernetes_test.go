//go:build linux && system

package system

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	packing "purelb/deploy/release"
	"purelb/test/lab"
)

const web = `
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  automountServiceAccountToken: false
  containers: [{name: web, image: "localhost/pod:1", args: [real-pod]}]
`

func service(name string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %s}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: echo, port: 7, targetPort: 8007}]
`, name)
}

const values = `
serviceGroup:
  create: true
  spec: {local: {v4pools: [{subnet: 192.168.1.0/24, pool: 192.168.1.240-192.168.1.250}]}}
`

func TestDaemonSet(t *testing.T) {
	// An uninstall takes the roles away before the pods have gone, so each subtest looks for refusals itself.
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true, Bare: true, ExpectRefusals: true})
	r := built(t, l)
	staticPods := startKubelets(t, l, r)
	imitateAPIServer(t, l.Nodes[0])
	helm := func(t *testing.T, args ...string) {
		t.Helper()
		l.Operator(t, lab.Command{Args: append([]string{"helm", "--namespace", lab.Namespace}, args...)}).OK(t)
	}
	deploy := func(t *testing.T, args ...string) {
		t.Helper()
		helm(t, append([]string{"upgrade", "--install", "--create-namespace", "purelb", filepath.Join(lab.Root(t), "deploy/chart"),
			"--set", "image.tag=" + r.version, "--values", l.WriteFile(t, "values.yaml", values)}, args...)...)
		rolledOut(t, l, "daemonset/purelb")
	}
	serve := func(t *testing.T, name string) netip.Addr {
		t.Helper()
		start := time.Now()
		l.Apply(t, service(name))
		addr := l.WaitAddresses(t, name, 1)[0]
		if page := l.Client.WaitFetch(t, addr); page.Backend != "real-pod" {
			t.Errorf("got %+v, want the pod's page", page)
		}
		for _, request := range l.Requests(t, start) {
			if request.Refused {
				t.Errorf("refused: %v", request)
			}
		}
		return addr
	}

	var addr netip.Addr
	lab.Step(t, "the static pod holds the API server's address", func(t *testing.T) {
		pod := l.CLI(t, "manifests", "--static-pod", "--image", r.image(), "--control-plane-address", apiAddress.String()).OK(t)
		for _, dir := range staticPods {
			lab.Must(t, os.WriteFile(filepath.Join(dir, "purelb.yaml"), []byte(pod), 0o600))
		}
		l.WaitHolder(t, apiAddress, l.Nodes[1])
	})
	lab.Step(t, "the chart serves a pod", func(t *testing.T) {
		deploy(t)
		lab.Eventually(t, "the DaemonSet to have the static pod's address", func() error {
			if out := l.CLI(t, "status").String(); !strings.Contains(out, apiAddress.String()+" on node-a; API servers: node-a Ready\n") {
				return errors.New(out)
			}
			return nil
		})
		l.Apply(t, web)
		addr = serve(t, "first")
		_, onOwn := l.Client.Get("http://" + l.WaitHolder(t, addr).IPv4.String() + ":7472/healthz")
		if _, onService := l.Client.Get("http://" + addr.String() + ":7472/healthz"); onOwn != nil || onService == nil {
			t.Errorf("a port of the node gives %v on its own address and %v on the Service's; want only the first to work", onOwn, onService)
		}
	})
	t.Run("an upgrade breaks no connection", func(t *testing.T) {
		undisturbed(t, l, addr, func() { deploy(t, "--set", "logLevel=debug") })
	})
	t.Run("the probes pass without the API server", func(t *testing.T) {
		l.CutAPI(t, lab.Hosts(l.Nodes...)...)
		defer l.HealAPI(t)
		lab.Consistently(t, 12*time.Second, "health for longer than a Lease", func() (err error) {
			for _, n := range l.Nodes {
				_, live := n.Purelb.Get("/healthz")
				_, ready := n.Purelb.Get("/readyz")
				err = errors.Join(err, live, ready)
			}
			return err
		})
	})
	t.Run("the controller splits off", func(t *testing.T) {
		undisturbed(t, l, addr, func() { deploy(t, "--set", "split=true") })
		rolledOut(t, l, "deployment/purelb-controller")
		serve(t, "second")
	})
	lab.Step(t, "the manifests take over after an uninstall", func(t *testing.T) {
		undisturbed(t, l, addr, func() {
			helm(t, "uninstall", "purelb")
			l.Kubectl(t, "-n", lab.Namespace, "wait", "--for=delete", "pod", "--all", "--timeout=90s")
			l.Apply(t, l.CLI(t, "manifests", "--image", r.image()).OK(t))
			l.Apply(t, lab.DefaultGroup)
			rolledOut(t, l, "daemonset/purelb")
		})
		addr = serve(t, "third")
	})
	t.Run("a rolling restart breaks no connection", func(t *testing.T) {
		undisturbed(t, l, addr, func() {
			l.Kubectl(t, "-n", lab.Namespace, "rollout", "restart", "daemonset/purelb")
			rolledOut(t, l, "daemonset/purelb")
		})
	})
}

func rolledOut(t *testing.T, l *lab.Lab, workload string) {
	t.Helper()
	kubectl := func(args ...string) lab.Result {
		return l.Operator(t, lab.Command{Args: append([]string{"kubectl", "-n", lab.Namespace}, args...)})
	}
	if result := kubectl("rollout", "status", "--timeout=100s", workload); result.Code != 0 {
		t.Fatalf("%v\n%v\n%v", result, kubectl("describe", "pods"), kubectl("logs", "--tail=20", workload))
	}
}

// startKubelets returns their folders for static pods.
func startKubelets(t *testing.T, l *lab.Lab, r release) (staticPods []string) {
	t.Helper()
	pod := podImage(t, r)
	for i, n := range l.Nodes {
		subnet := netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", 100+i))
		for _, h := range append(lab.Hosts(l.Others(n)...), l.Router) {
			h.Route(t, subnet, n.IPv4)
		}
		staticPods = append(staticPods, t.TempDir())
		contain(t, n, []string{"KUBECONFIG=" + l.Kubeconfig, "STATIC_PODS=" + staticPods[i]},
			"testdata/kubelet.sh", t.TempDir(), n.IPv4.String(), subnet.String(), pod, r.imageTar())
	}
	l.StartControllers(t)
	lab.Eventually(t, "the kubelets", func() error {
		nodes := l.Kubectl(t, "get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].reason}`)
		if strings.Count(nodes, "KubeletReady") != len(l.Nodes) {
			return fmt.Errorf("their reasons are %q", nodes)
		}
		return nil
	})
	return staticPods
}

func podImage(t *testing.T, r release) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pod")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", path, "./testdata/pod")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	lab.Must(t, build.Run())
	program, err := os.ReadFile(path)
	lab.Must(t, err)
	image, err := packing.Image("localhost/pod:1", "pod", packing.Binary{Arch: r.arch, Data: program})
	lab.Must(t, errors.Join(err, os.WriteFile(path+".tar", image, 0o644)))
	return path + ".tar"
}
