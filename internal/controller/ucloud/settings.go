package ucloud

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"purelb/internal/base"
)

// The keys of the uk8sconfig ConfigMap.
const (
	keyPublic   = "UCLOUD_ACCESS_PUBKEY"
	keyPrivate  = "UCLOUD_ACCESS_PRIKEY"
	keyEndpoint = "UCLOUD_API_ENDPOINT"
	keyProject  = "UCLOUD_PROJECT_ID"
	keyRegion   = "UCLOUD_REGION_ID"
	keyVPC      = "UCLOUD_VPC_ID"
	keySubnet   = "UCLOUD_SUBNET_ID"
	keyCluster  = "UCLOUD_UK8S_CLUSTER_ID"
)

var settingKeys = []string{keyPublic, keyPrivate, keyEndpoint, keyProject, keyRegion, keyVPC, keySubnet, keyCluster}

// maxClusterID leaves room in a resource's name for part of the Service's name and a hash.
const maxClusterID = 30

// settings say which cloud to call, and as whom. None has a default.
type settings struct {
	publicKey, privateKey string
	endpoint              string
	project, region       string
	vpc, subnet           string
	cluster               string
}

// values are settings by key, as one source holds them.
type values map[string]string

// fill takes each key that v lacks from source.
func (v values) fill(source func(key string) string) {
	for _, key := range settingKeys {
		if v[key] == "" {
			v[key] = strings.TrimSpace(source(key))
		}
	}
}

func (v values) missing() []string {
	return base.Filter(settingKeys, func(key string) bool { return v[key] == "" })
}

// check judges the values that are present. It quotes none, since a key may
// have been pasted into the wrong place.
func (v values) check() error {
	if endpoint := v[keyEndpoint]; endpoint != "" {
		u, err := url.Parse(endpoint)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(endpoint, "?#") {
			return errors.New(keyEndpoint + " is not a plain URL: write http://HOST or https://HOST, with no user or query")
		}
	}
	if !isID(v[keyCluster], maxClusterID) {
		return errors.New(keyCluster + " is not a cluster ID: use up to 30 letters, digits and dashes, as in uk8s-abc123")
	}
	return nil
}

func (v values) settings() (settings, error) {
	if missing := v.missing(); len(missing) > 0 {
		return settings{}, fmt.Errorf("no value for %s: set each in the environment, the Secret (--ucloud-secret) or the ConfigMap (--ucloud-config-map)",
			strings.Join(missing, ", "))
	}
	return settings{
		publicKey: v[keyPublic], privateKey: v[keyPrivate], endpoint: v[keyEndpoint], project: v[keyProject],
		region: v[keyRegion], vpc: v[keyVPC], subnet: v[keySubnet], cluster: v[keyCluster],
	}, v.check()
}

func (s settings) scope() string { return s.region + "/" + s.project }

// defaultOperator is the line that an EIP gets in this region. The API has no default.
func (s settings) defaultOperator() string {
	for _, prefix := range []string{"cn-bj2", "cn-sh", "cn-gd", "cn-wlcb"} {
		if strings.HasPrefix(s.region, prefix) {
			return "Bgp"
		}
	}
	return "International"
}

// checkKey checks a flag that names an object.
func checkKey(flag, key string) error {
	if namespace, name, _ := strings.Cut(key, "/"); key != "" && (namespace == "" || name == "" || strings.Contains(name, "/")) {
		return fmt.Errorf("%s %q: write NAMESPACE/NAME", flag, key)
	}
	return nil
}
