package migrate

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"purelb/crds"
	"purelb/crds/purelbv2"
	"purelb/internal/kube"
	"purelb/internal/ops/install"
)

// convertedKinds are in the order in which they are unfrozen. The daemons start once ServiceGroups
// are served, so those come last.
var convertedKinds = []string{"LBNodeAgent", "ServiceGroup"}

func crdName(kind string) string { return strings.ToLower(kind) + "s." + purelbv2.Group }

func crdKind(crd *object) string {
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return kind
}

// getCRD returns nil if there is no such CRD.
func getCRD(ctx context.Context, client *kube.Client, name string) (*object, error) {
	return get(ctx, kube.WholeCRDs.In(client, ""), name)
}

// shippedCRD returns our definition of one of convertedKinds.
func shippedCRD(kind string) (*object, error) {
	for _, text := range crds.Manifests(purelbv2.Group) {
		crd := &object{}
		if err := yaml.Unmarshal(text, crd); err != nil || crdKind(crd) == kind {
			return crd, err
		}
	}
	return nil, fmt.Errorf("there is no CRD for kind %q", kind)
}

// version is one entry of a CRD's spec.versions.
type version = map[string]any

func versionsOf(crd *object) []version {
	if crd == nil {
		return nil
	}
	entries, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	var versions []version
	for _, entry := range entries {
		if v, ok := entry.(version); ok {
			versions = append(versions, v)
		}
	}
	return versions
}

// versionWith returns the name of the first version that is "served" or "storage", or "".
func versionWith(crd *object, flag string) string {
	for _, v := range versionsOf(crd) {
		if name, ok := v["name"].(string); ok && v[flag] == true {
			return name
		}
	}
	return ""
}

// isFrozen reports whether a CRD serves only an interim version, as it does in the middle of a swap.
func isFrozen(crd *object) bool {
	served := versionWith(crd, "served")
	return served == install.MigratingVersion || served == install.RestoringVersion
}
