package tools

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	kubernetesVersion = "1.34.3"
	helmVersion       = "4.2.0"
)

var kubernetesPrograms = []string{
	"kubeadm",
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl",
}

// kubernetes looks in KUBEBUILDER_ASSETS, on PATH, in conda-forge, and in the official release, in that order.
func kubernetes(name string) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && exists(filepath.Join(dir, name)) {
		return filepath.Abs(filepath.Join(dir, name))
	}
	// A kubectl that is on PATH without a server is for some other cluster, and of any version.
	if path, err := exec.LookPath(name); err == nil && onPath("kube-apiserver") {
		return path, nil
	}
	if onPath("micromamba") {
		dir, err := conda("kubernetes", kubernetesVersion, "kubernetes-server", "kubernetes-client", "kubernetes-node")
		if err == nil {
			return filepath.Join(dir, name), nil
		}
		progress("conda-forge did not work (%v); trying the official release", err)
	}
	dir, err := cached(name+"-"+kubernetesVersion, func(dir string) error {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", kubernetesVersion, runtime.GOARCH, name)
		return download(url, url+".sha256", filepath.Join(dir, name))
	})
	if err != nil {
		return "", fmt.Errorf("%w; to work offline, put it in the directory that KUBEBUILDER_ASSETS names", err)
	}
	return filepath.Join(dir, name), nil
}

// helm looks on PATH, in conda-forge, and in the official release, in that order.
func helm() (string, error) {
	if path, err := exec.LookPath("helm"); err == nil {
		return path, nil
	}
	if onPath("micromamba") {
		dir, err := conda("helm", helmVersion, "kubernetes-helm")
		return filepath.Join(dir, "helm"), err
	}
	dir, err := cached("helm-"+helmVersion, func(dir string) error {
		url := fmt.Sprintf("https://get.helm.sh/helm-v%s-linux-%s.tar.gz", helmVersion, runtime.GOARCH)
		if err := download(url, url+".sha256sum", filepath.Join(dir, "helm.tar.gz")); err != nil {
			return err
		}
		return run(dir, "tar", "--extract", "--strip-components=1", "--file=helm.tar.gz")
	})
	return filepath.Join(dir, "helm"), err
}

func onPath(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// conda installs one version of some conda-forge packages, and returns the directory of their programs.
func conda(name, version string, packages ...string) (string, error) {
	dir, err := cached("conda-"+name+"-"+version, func(dir string) error {
		progress("Fetching %s %s from conda-forge (once)", name, version)
		args := []string{"create", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		for _, p := range packages {
			args = append(args, p+"="+version)
		}
		return run("", "micromamba", args...)
	})
	return filepath.Join(dir, "bin"), err
}

// download saves url as an executable file, if its SHA-256 is the one published at sumURL.
func download(url, sumURL, path string) error {
	progress("Downloading %s (once)", url)
	published, err := get(sumURL)
	if err != nil {
		return err
	}
	data, err := get(url)
	if err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(string(published)), " ")
	if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != want {
		return fmt.Errorf("%s has the SHA-256 %s, but %q is published", url, got, want)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o755)
}

func get(url string) ([]byte, error) {
	resp, err := (&http.Client{Timeout: 15 * time.Minute}).Get(url)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
