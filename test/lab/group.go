//go:build linux

package lab

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
)

// DefaultGroup is a ServiceGroup with addresses of both families on the LAN.
const DefaultGroup = `
apiVersion: purelb.io/v2
kind: ServiceGroup
metadata:
  name: default
  namespace: purelb-system
spec:
  local:
    v4pools:
    - subnet: 192.168.1.0/24
      pool: 192.168.1.128-192.168.1.250
    v6pools:
    - subnet: 2001:db8:1::/64
      pool: 2001:db8:1::1:0-2001:db8:1::1:ffff
`

// Group returns a ServiceGroup for Apply. Its spec is YAML in flow style.
func Group(namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: purelb.io/v2, kind: ServiceGroup, metadata: {namespace: %s, name: %s}, spec: %s}", namespace, name, spec)
}

// WaitGroupCondition waits until the Ready condition of a ServiceGroup's current spec satisfies ok and has the
// words in its message. The key is "namespace/name", or a name in the install namespace.
func (c *Cluster) WaitGroupCondition(t T, key, what string, ok func(*metav1.Condition) bool, words ...string) (sg *purelbv2.ServiceGroup) {
	t.Helper()
	namespace, name, found := strings.Cut(key, "/")
	if !found {
		namespace, name = Namespace, key
	}
	Eventually(t, fmt.Sprintf("group %s to be %s %q", key, what, words), func() (err error) {
		sg, err = kinds.ServiceGroups.In(c.Kube, namespace).Get(ctx, name)
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(sg.Status.Conditions, "Ready")
		if ready == nil || ready.ObservedGeneration != sg.Generation || !ok(ready) ||
			slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(ready.Message, w) }) {
			return fmt.Errorf("it is %+v", ready)
		}
		return nil
	})
	return sg
}
