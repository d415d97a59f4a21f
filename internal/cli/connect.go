package cli

import (
	"github.com/urfave/cli/v2"
	"go.uber.org/zap"
	"k8s.io/client-go/tools/clientcmd"

	"purelb/internal/kube"
)

// connectFlags say which cluster an operator's command talks to.
func connectFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "kubeconfig", EnvVars: env("KUBECONFIG"), Usage: "kubeconfig `FILE`", DefaultText: "~/.kube/config, else k3s's or RKE2's"},
		&cli.StringFlag{Name: "context", Usage: "`NAME` of a context in that file"},
		namespaceFlag(),
	}
}

func connect(c *cli.Context) (*kube.Client, error) {
	cfg, err := kube.LoadConfig(c.String("kubeconfig"), chosenContext(c))
	if err != nil {
		return nil, err
	}
	return kube.NewClient(cfg, zap.NewNop())
}

func chosenContext(c *cli.Context) *clientcmd.ConfigOverrides {
	return &clientcmd.ConfigOverrides{CurrentContext: c.String("context")}
}

// contextNamespace returns the namespace that kubectl uses when it is given none.
func contextNamespace(c *cli.Context) (string, error) {
	loader, err := kube.Kubeconfig(c.String("kubeconfig"), chosenContext(c))
	if err != nil { // There is no file. In a pod, this loader gives the pod's namespace.
		loader = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{}, chosenContext(c))
	}
	namespace, _, err := loader.Namespace()
	return namespace, err
}
