// Package install puts purelb's own objects into a cluster: it assembles the plain manifests, creates what is
// missing for the daemon and the commands alike, and issues the credentials of nodes that run the systemd unit.
package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/crds"
	"purelb/deploy"
)

// The placeholders in the shipped files, which render replaces with the user's choices.
const (
	renderedNamespace = `"purelb-system"`
	renderedImage     = `"localhost/purelb:VERSION"`
	renderedArgs      = `["all"]`
)

// feature is something that a flag of the daemon turns on.
type feature struct {
	flag string
	// roles is the file with the rights that it needs, if any.
	roles string
	// crdGroup and namespace are what it needs that belongs to another program.
	crdGroup, namespace string
}

var features = map[string]feature{
	"metallb":            {flag: "--metallb", roles: "metallb.yaml", crdGroup: "metallb.io", namespace: "metallb-system"},
	"metallb-config":     {flag: "--metallb-config", roles: "metallb-config.yaml", crdGroup: "kaas.mirantis.com"},
	"kube-vip":           {flag: "--kube-vip"},
	"ucloud":             {flag: "--cloud-provider=ucloud", roles: "ucloud.yaml"},
	"protect-host-ports": {flag: "--protect-host-ports"},
}

// Features returns the values that Options.Enable takes.
func Features() []string { return slices.Sorted(maps.Keys(features)) }

// Options say what to install.
type Options struct {
	Namespace string
	// Image is that of the DaemonSet. Without one there is no DaemonSet.
	Image  string
	Enable []string
	// ForeignCRDs adds the CRDs and the namespace that the enabled features share with other programs.
	ForeignCRDs bool
	// ControlPlaneFlags give the agent the API server's address.
	ControlPlaneFlags []string
}

var imageReference = regexp.MustCompile(`^[a-zA-Z0-9\[][-a-zA-Z0-9._:/@\[\]]*$`)

func (o Options) validate() error {
	if len(validation.IsDNS1123Label(o.Namespace)) > 0 {
		return fmt.Errorf("--namespace %q is not a namespace name: use one such as purelb-system", o.Namespace)
	}
	if o.Image != "" && (len(o.Image) > 512 || !imageReference.MatchString(o.Image) || strings.Contains(o.Image, "://")) {
		return fmt.Errorf("--image %q is not an image reference: write it as registry.example/purelb:1.0.0", o.Image)
	}
	for _, name := range o.Enable {
		if _, ok := features[name]; !ok {
			return fmt.Errorf("--enable %q: choose from %s", name, strings.Join(Features(), ", "))
		}
	}
	return nil
}

// Manifests returns YAML documents that apply in one pass. So they hold no object of our own kinds, which
// kubectl cannot create together with their CRDs; the defaults apply until there is an LBNodeAgent.
func Manifests(o Options) ([]byte, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	docs := append([][]byte{Namespace(o.Namespace, o.Image != "")}, CRDs()...)
	files, args := []string{"rbac.yaml"}, append([]string{"all"}, o.ControlPlaneFlags...)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(o.Enable))) {
		f := features[name]
		args = append(args, f.flag)
		if f.roles != "" {
			files = append(files, f.roles)
		}
		if o.ForeignCRDs {
			docs = append(docs, crds.Manifests(f.crdGroup)...)
			if f.namespace != "" && f.namespace != o.Namespace {
				docs = append(docs, Namespace(f.namespace, false))
			}
		}
	}
	if o.Image != "" {
		files = append(files, "daemonset.yaml")
	}
	for _, name := range files {
		doc, err := o.render("manifests/"+name, args)
		if err != nil {
			return nil, err
		}
		docs = append(docs, doc)
	}
	var out []byte
	for _, doc := range docs {
		out = fmt.Appendf(out, "---\n%s\n", bytes.TrimSpace(bytes.TrimPrefix(doc, []byte("---"))))
	}
	return out, nil
}

// StaticPod returns the pod that holds the API server's address, for kubelet's folder of manifests.
func StaticPod(o Options) ([]byte, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	return o.render("static-pod.yaml", append([]string{"agent"}, o.ControlPlaneFlags...))
}

// render puts the user's choices into a shipped file.
func (o Options) render(file string, args []string) ([]byte, error) {
	encodedArgs, encodeErr := json.Marshal(args)
	rendered, readErr := fs.ReadFile(deploy.Files, file)
	choices := strings.NewReplacer(renderedNamespace, strconv.Quote(o.Namespace), renderedImage, strconv.Quote(o.Image), renderedArgs, string(encodedArgs))
	return []byte(choices.Replace(string(rendered))), errors.Join(encodeErr, readErr)
}

// CRDs returns the definitions of purelb's own kinds.
func CRDs() [][]byte { return append(crds.Manifests("purelb.io"), crds.Manifests("bgp.purelb.io")...) }

// Namespace returns a Namespace. One for the DaemonSet must be privileged, since Pod Security
// admits the host's network only at that level.
func Namespace(name string, privileged bool) []byte {
	doc := fmt.Appendf(nil, "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: %q\n", name)
	if privileged {
		doc = append(doc, "  labels:\n    pod-security.kubernetes.io/enforce: privileged\n"...)
	}
	return doc
}
