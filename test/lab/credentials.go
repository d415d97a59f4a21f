//go:build linux

package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
)

// daemonUser is who the purelb daemons are to the API server.
const daemonUser = "system:serviceaccount:" + Namespace + ":purelb"

// writeCredentials writes the API server's key, users and audit policy, and a kubeconfig for each user.
func (c *Cluster) writeCredentials(t T) {
	t.Helper()
	cert, key := selfSigned(t, c.APIHost.IPv4.AsSlice(), net.IPv4(127, 0, 0, 1), net.IPv4(10, 96, 0, 1))
	admin, daemon := rand.Text(), rand.Text()
	group := "system:serviceaccounts"
	if c.lab.options.Bare {
		group = "system:masters"
	}
	tokens := fmt.Sprintf("%s,admin,1,system:masters\n%s,%s,2,%s\n", admin, daemon, daemonUser, group)
	for name, content := range map[string][]byte{
		"tls.crt": cert, "tls.key": key, "tokens": []byte(tokens), "audit.yaml": []byte(auditPolicy),
	} {
		Must(t, os.WriteFile(c.path(name), content, 0o600))
	}
	for name, token := range map[string]string{"admin.kubeconfig": admin, "purelb.kubeconfig": daemon} {
		Must(t, clientcmd.WriteToFile(clientapi.Config{
			Clusters:       map[string]*clientapi.Cluster{"lab": {Server: c.Server(), CertificateAuthorityData: cert}},
			AuthInfos:      map[string]*clientapi.AuthInfo{"lab": {Token: token}},
			Contexts:       map[string]*clientapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
			CurrentContext: "lab",
		}, c.path(name)))
	}
	c.Kubeconfig = c.path("admin.kubeconfig")
	var err error
	c.REST, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	Must(t, err)
}

// NewAccount creates a ServiceAccount that has no rights, and returns the path of its kubeconfig, and its token.
func (c *Cluster) NewAccount(t T, namespace, name string) (kubeconfig, token string) {
	t.Helper()
	c.Kubectl(t, "create", "serviceaccount", name, "-n", namespace)
	token = strings.TrimSpace(c.Kubectl(t, "create", "token", name, "-n", namespace))
	return c.lab.WriteFile(t, namespace+"-"+name+".kubeconfig", fmt.Sprintf(`
{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: u, user: {token: %q}}]}`, c.Server(), token)), token
}

// selfSigned returns a certificate for some addresses that is its own authority, and its key.
func selfSigned(t T, addresses ...net.IP) (certPEM, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "lab"},
		IPAddresses: addresses,
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(0, 1, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IsCA:        true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	Must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
}
