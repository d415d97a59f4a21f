package metallbconfig

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// maxKubeconfigBytes is several times a kubeconfig with a long CA bundle.
	maxKubeconfigBytes = 256 << 10
	// maxResponseBytes keeps a target from filling the controller's memory.
	maxResponseBytes = 8 << 20
)

// kubeconfigIn tries Container Cloud's data key, and then Cluster API's.
func kubeconfigIn(secret *corev1.Secret) ([]byte, error) {
	for _, key := range []string{"admin.conf", "value"} {
		if data := secret.Data[key]; len(data) > 0 {
			return data, nil
		}
	}
	return nil, errors.New(`it has no kubeconfig: put one under the key "admin.conf" or "value"`)
}

// untrustedConfig reads a kubeconfig that anyone with a project may have
// written. Such a file could run a program in the controller, or send the
// controller's own token to a server of the author's choice. So only inline
// credentials are taken, field by field, and no error quotes a credential.
func untrustedConfig(data []byte) (*rest.Config, error) {
	if len(data) > maxKubeconfigBytes {
		return nil, fmt.Errorf("the kubeconfig has %d bytes, and the limit is %d: keep only this cluster's entries", len(data), maxKubeconfigBytes)
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New(`the data is not a kubeconfig: store the output of "kubectl config view --raw --minify --flatten"`)
	}
	if err := refuseOutsideSources(file); err != nil {
		return nil, err
	}
	cluster, user, err := currentEntries(file)
	if err != nil {
		return nil, err
	}
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil || server.RawQuery != "" {
		return nil, errors.New("the cluster's server is not a plain https URL: write it as https://HOST:PORT")
	}
	cfg := &rest.Config{
		Host:        cluster.Server,
		BearerToken: user.Token,
		Username:    user.Username,
		Password:    user.Password,
		Impersonate: rest.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID,
			Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
		},
		TLSClientConfig: rest.TLSClientConfig{
			Insecure: cluster.InsecureSkipTLSVerify, ServerName: cluster.TLSServerName,
			CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		WarningHandler: rest.NoWarnings{},
		WrapTransport:  func(next http.RoundTripper) http.RoundTripper { return guardedTransport{next} },
	}
	if cluster.ProxyURL != "" {
		proxy, err := url.Parse(cluster.ProxyURL)
		if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
			return nil, errors.New("the cluster's proxy-url is not an http, https or socks5 URL")
		}
		cfg.Proxy = http.ProxyURL(proxy)
	}
	return cfg, nil
}

// refuseOutsideSources checks every entry, also those that the current context
// does not use, so that what is accepted does not hang on one line of the file.
func refuseOutsideSources(file *clientcmdapi.Config) error {
	for _, name := range slices.Sorted(maps.Keys(file.Clusters)) {
		if file.Clusters[name].CertificateAuthority != "" {
			return fmt.Errorf("cluster %q has certificate-authority, and file paths are refused: use certificate-authority-data", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.AuthInfos)) {
		const inline = "use token, or client-certificate-data and client-key-data"
		switch user := file.AuthInfos[name]; {
		case user.Exec != nil:
			return fmt.Errorf("user %q has exec, and running programs is refused: %s", name, inline)
		case user.AuthProvider != nil:
			return fmt.Errorf("user %q has auth-provider, which is refused: %s", name, inline)
		case user.TokenFile != "":
			return fmt.Errorf("user %q has tokenFile, and file paths are refused: use token", name)
		case user.ClientCertificate != "":
			return fmt.Errorf("user %q has client-certificate, and file paths are refused: use client-certificate-data", name)
		case user.ClientKey != "":
			return fmt.Errorf("user %q has client-key, and file paths are refused: use client-key-data", name)
		}
	}
	return nil
}

func currentEntries(file *clientcmdapi.Config) (*clientcmdapi.Cluster, *clientcmdapi.AuthInfo, error) {
	name := file.CurrentContext
	if name == "" && len(file.Contexts) == 1 {
		name = slices.Collect(maps.Keys(file.Contexts))[0]
	}
	context := file.Contexts[name]
	switch {
	case context == nil:
		return nil, nil, fmt.Errorf("current-context %q is not among the kubeconfig's contexts: name the target cluster's", name)
	case file.Clusters[context.Cluster] == nil:
		return nil, nil, fmt.Errorf("context %q names cluster %q: add it to clusters", name, context.Cluster)
	case file.AuthInfos[context.AuthInfo] == nil:
		return nil, nil, fmt.Errorf("context %q names user %q: add it to users", name, context.AuthInfo)
	}
	return file.Clusters[context.Cluster], file.AuthInfos[context.AuthInfo], nil
}

// guardedTransport keeps a target from steering the controller to another
// host, whose answer could end up in a status, and bounds what it may send.
type guardedTransport struct{ next http.RoundTripper }

func (t guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices && resp.StatusCode < http.StatusBadRequest {
		_ = resp.Body.Close()
		return nil, errors.New("the server answered with a redirect, which is not followed: give the API server's own address")
	}
	resp.Body = &boundedBody{ReadCloser: resp.Body, left: maxResponseBytes}
	return resp, nil
}

type boundedBody struct {
	io.ReadCloser
	left int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, fmt.Errorf("the server's answer is longer than the limit of %d bytes", maxResponseBytes)
	}
	n, err := b.ReadCloser.Read(p)
	b.left -= n
	return n, err
}
