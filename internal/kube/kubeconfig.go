package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var usualKubeconfigs = []string{clientcmd.RecommendedHomeFile, "/etc/rancher/k3s/k3s.yaml", "/etc/rancher/rke2/rke2.yaml"}

// LoadConfig finds the cluster. It uses path (a file, or a list as in KUBECONFIG) if given, else the
// pod's service account, else the first of the usual files. A service account has no contexts, so
// asking for one passes it over. overrides may be nil.
func LoadConfig(path string, overrides *clientcmd.ConfigOverrides) (*rest.Config, error) {
	if path == "" && (overrides == nil || overrides.CurrentContext == "") {
		cfg, err := rest.InClusterConfig()
		if err == nil {
			return cfg, nil
		}
		if !errors.Is(err, rest.ErrNotInCluster) {
			return nil, fmt.Errorf("running in a pod without a usable service account (%w): set automountServiceAccountToken, or pass --kubeconfig", err)
		}
	}
	loader, err := Kubeconfig(path, overrides)
	if err != nil {
		return nil, err
	}
	cfg, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("kubeconfig %s names no cluster: pass --kubeconfig with a file that does", strings.Join(loader.ConfigAccess().GetLoadingPrecedence(), ", "))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w; pass --kubeconfig with a readable, valid file", err)
	}
	return cfg, nil
}

// Kubeconfig opens path, or the first of the usual files if path is empty.
func Kubeconfig(path string, overrides *clientcmd.ConfigOverrides) (clientcmd.ClientConfig, error) {
	if overrides == nil {
		overrides = &clientcmd.ConfigOverrides{}
	}
	for _, file := range usualKubeconfigs {
		if _, err := os.Stat(file); path == "" && err == nil {
			path = file
		}
	}
	if path == "" && overrides.CurrentContext != "" {
		return nil, fmt.Errorf("--context %q needs a kubeconfig: pass --kubeconfig or set KUBECONFIG (looked for %s)",
			overrides.CurrentContext, strings.Join(usualKubeconfigs, ", "))
	}
	if path == "" && overrides.ClusterInfo.Server == "" {
		return nil, fmt.Errorf("no cluster found: pass --kubeconfig or set KUBECONFIG (looked for a service account and %s; "+
			"kubeadm's is /etc/kubernetes/admin.conf)", strings.Join(usualKubeconfigs, ", "))
	}
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(path)}
	if len(rules.Precedence) == 1 {
		rules.ExplicitPath = path // Makes a missing file an error.
	}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides), nil
}
