package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"purelb/internal/base/privatefile"
	"purelb/internal/kube"
	"purelb/internal/ops/install"
)

func kubeconfigCommand() *cli.Command {
	return &cli.Command{
		Name:  "kubeconfig",
		Usage: "write a node's kubeconfig, with only the rights that purelb needs",
		Description: "Run it with an administrator's kubeconfig. It also creates the namespace, the CRDs and the roles\n" +
			"where they are missing.\n\n" + examples(
			"For this machine", "sudo purelb kubeconfig --output /etc/purelb/kubeconfig",
			"For another", "purelb kubeconfig --node-name edge-2 | ssh root@edge-2 'umask 077; cat >/etc/purelb/kubeconfig'",
			"Revoke it", "kubectl -n purelb-system delete secret "+install.RevocationSecret("edge-2")),
		Flags: append(installFlags(),
			&cli.StringFlag{Name: "kubeconfig", EnvVars: env("KUBECONFIG"), Usage: "the administrator's kubeconfig `FILE`", DefaultText: "~/.kube/config, else k3s's or RKE2's"},
			&cli.StringFlag{Name: "context", Usage: "`NAME` of a context in that file"},
			&cli.StringFlag{Name: "node-name", EnvVars: env("PURELB_NODE_NAME"), Usage: "`NAME` of the Node that it is for", DefaultText: "the host name"},
			&cli.StringFlag{Name: "server", Usage: "`URL` at which that node reaches the API server", DefaultText: "the one in the administrator's kubeconfig"},
			&cli.DurationFlag{Name: "duration", Value: 10 * 365 * 24 * time.Hour, DefaultText: "ten years", Usage: "how long it is valid"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "`FILE` to write, readable only by its owner", DefaultText: "standard output"},
		),
		Action: withoutArguments("name the node with --node-name", writeKubeconfig),
	}
}

func writeKubeconfig(c *cli.Context) error {
	namespace, life := c.String("namespace"), c.Duration("duration")
	if life < 10*time.Minute {
		return fmt.Errorf("--duration %v: the API server issues no token for less than 10m", life)
	}
	node, nodeErr := nodeName(c)
	manifests, manifestErr := install.Manifests(install.Options{Namespace: namespace, Enable: c.StringSlice("enable"), ForeignCRDs: true})
	admin, adminErr := kube.LoadConfig(c.String("kubeconfig"), chosenContext(c))
	if err := errors.Join(nodeErr, manifestErr, adminErr); err != nil {
		return err
	}
	cluster, err := clusterForNode(c, admin)
	if err != nil {
		return err
	}
	token, err := installAndIssueToken(c, admin, manifests, node)
	if err != nil {
		return err
	}
	data, err := clientcmd.Write(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{"purelb": cluster},
		AuthInfos:      map[string]*clientapi.AuthInfo{node: {Token: token.Value}},
		Contexts:       map[string]*clientapi.Context{"purelb": {Cluster: "purelb", AuthInfo: node, Namespace: namespace}},
		CurrentContext: "purelb",
	})
	if err != nil {
		return err
	}
	if path := c.String("output"); path != "" && path != "-" {
		err = saveKubeconfig(path, data)
	} else {
		_, err = c.App.Writer.Write(data)
	}
	if err != nil {
		return err
	}
	if time.Until(token.Expires.Time) < life-time.Hour {
		fmt.Fprintln(c.App.ErrWriter, "Warning: the API server shortened the token's life (--service-account-max-token-expiration).")
	}
	fmt.Fprintf(c.App.ErrWriter, "The kubeconfig of %s is valid until %s. To revoke it: kubectl -n %s delete secret %s\n",
		node, token.Expires.UTC().Format(time.RFC3339), namespace, install.RevocationSecret(node))
	return nil
}

func installAndIssueToken(c *cli.Context, admin *rest.Config, manifests []byte, node string) (install.Token, error) {
	client, err := kube.NewClient(admin, zap.NewNop())
	if err != nil {
		return install.Token{}, err
	}
	if _, err := kube.Nodes.In(client, "").Get(c.Context, node); apierrors.IsNotFound(err) {
		return install.Token{}, fmt.Errorf("there is no Node %q: set --node-name to a name that `kubectl get nodes` shows", node)
	} else if err != nil {
		return install.Token{}, err
	}
	created, err := install.CreateMissing(c.Context, client, manifests)
	for _, name := range created {
		fmt.Fprintln(c.App.ErrWriter, "Created", name)
	}
	if err != nil {
		return install.Token{}, err
	}
	return install.IssueToken(c.Context, client, c.String("namespace"), node, c.Duration("duration"))
}

// clusterForNode says how the node finds and trusts the API server, without referring to any file.
func clusterForNode(c *cli.Context, admin *rest.Config) (*clientapi.Cluster, error) {
	if err := rest.LoadTLSFiles(admin); err != nil {
		return nil, err
	}
	if admin.Insecure {
		return nil, errors.New("the administrator's kubeconfig has insecure-skip-tls-verify, so the node would give its token to any server: use one with the cluster's CA")
	}
	server := cmp.Or(c.String("server"), admin.Host)
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("the server %q is not an https URL: give --server as https://192.0.2.10:6443", server)
	}
	addr, _ := netip.ParseAddr(u.Hostname()) // A name is no loopback address.
	if (addr.IsLoopback() || u.Hostname() == "localhost") && c.IsSet("node-name") && !c.IsSet("server") {
		fmt.Fprintf(c.App.ErrWriter, "Warning: %s works only on a node that runs the API server. For any other, give --server.\n", server)
	}
	return &clientapi.Cluster{Server: server, CertificateAuthorityData: admin.CAData, TLSServerName: admin.ServerName}, nil
}

// saveKubeconfig refuses to replace a link or a device, which the user meant to write through.
func saveKubeconfig(path string, data []byte) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or leave --output out and redirect", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return privatefile.Write(path, data)
}
