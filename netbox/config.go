package netbox

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// Config says which addresses of which NetBox a Pool hands out.
type Config struct {
	// URL is the site root or its /api path, with or without a final slash.
	URL string
	// Tenant is the slug of the tenant that the records belong to.
	Tenant string
	// VRF, if set, is the name or route distinguisher of the only VRF to use.
	VRF string
	// Prefixes, if set, are NetBox prefixes in which records are created, in
	// order. Otherwise the tenant's reserved records are the free addresses.
	Prefixes []netip.Prefix
	// CABundle, if set, holds the PEM certificates to trust instead of the system's.
	CABundle string
	// Cluster is the stable, unique name of this cluster in markers.
	Cluster string
	// Token is called for each request, so a new token takes effect at once.
	Token func(context.Context) (string, error)
	// timeout limits each request. Zero means 10 seconds.
	timeout time.Duration
}

// Neither may hold a slash or a space, which separate the parts of a marker.
var (
	slugPattern    = regexp.MustCompile(`^[-\w]+$`)
	clusterPattern = regexp.MustCompile(`^[-\w.]+$`)
)

// Problems checks URL, Tenant and CABundle. It never repeats the URL, which may hold a password.
func (c Config) Problems() []*base.Problem {
	var problems []*base.Problem
	add := func(field, message, fix string) {
		problems = append(problems, &base.Problem{Field: field, Message: message, Fix: fix})
	}
	root := c.apiRoot()
	if root == nil {
		add("url", "it is not an http or https URL", "write it as https://netbox.example.com/")
	} else if strings.ContainsAny(c.URL, "@?#") {
		add("url", "it has credentials, a query or a fragment", "give only the site's address")
	}
	// NetBox reads the filter tenant=null as "has no tenant".
	if len(c.Tenant) > 100 || !slugPattern.MatchString(c.Tenant) || c.Tenant == "null" {
		add("tenant", fmt.Sprintf("%s is not a slug", safetext.Quote(c.Tenant)), `use the tenant's slug, such as "web-shop", not its name`)
	}
	switch {
	case c.CABundle == "":
	case c.roots() == nil:
		add("caBundle", "it holds no certificate", "paste the PEM text, not its base64")
	case root != nil && root.Scheme != "https":
		add("caBundle", "it cannot protect a url that starts with http:", "use an https url, or remove caBundle")
	}
	return problems
}

// CheckCluster returns an error if id cannot be used as Config.Cluster.
func CheckCluster(id string) error {
	if len(id) > 63 || !clusterPattern.MatchString(id) {
		return fmt.Errorf("cluster ID %q: use 1 to 63 letters, digits, dots, dashes or underscores", id)
	}
	return nil
}

// apiRoot returns the URL that ends in /api/, or nil if URL is no web address.
func (c Config) apiRoot() *url.URL {
	u, err := url.Parse(strings.TrimSpace(c.URL))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil
	}
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api")+"/api/", ""
	return u
}

// roots returns nil, which stands for the system's, if CABundle has no certificate.
func (c Config) roots() *x509.CertPool {
	if roots := x509.NewCertPool(); roots.AppendCertsFromPEM([]byte(c.CABundle)) {
		return roots
	}
	return nil
}
