//go:build linux

package install

import (
	"errors"
	"testing"

	"purelb/internal/kinds"
	"purelb/test/lab"
)

func TestInstallGoesOnAfterARefusal(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Bare: true})
	kubeconfig, _ := l.NewAccount(t, "default", "installer")
	l.Apply(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: installer}
rules: [{apiGroups: [apiextensions.k8s.io, purelb.io], resources: ["*"], verbs: ["*"]}]`)
	l.Kubectl(t, "create", "clusterrolebinding", "installer", "--clusterrole=installer", "--serviceaccount=default:installer")
	lab.Eventually(t, "the role to take effect", func() error {
		if r := l.Operator(t, lab.Command{Args: []string{"kubectl", "--kubeconfig", kubeconfig, "get", "crd"}}); r.Code != 0 {
			return errors.New(r.Stderr)
		}
		return nil
	})
	start := func(t *testing.T) {
		l.Control.Purelb.Start(t, "controller", "--kubeconfig", kubeconfig)
		t.Cleanup(func() { l.Control.Purelb.Stop(t) })
		l.Control.Purelb.WaitLog(t, `"objects":["Namespace purelb-system"]`)
	}

	t.Run("the CRDs, without the namespace", func(t *testing.T) {
		start(t)
		l.Kubectl(t, "get", "crd", "servicegroups.purelb.io", "configs.bgp.purelb.io")
	})
	t.Run("the LBNodeAgent, in a namespace that an administrator made", func(t *testing.T) {
		l.Kubectl(t, "create", "namespace", lab.Namespace)
		start(t)
		lab.Eventually(t, "the default LBNodeAgent", func() error {
			_, err := kinds.LBNodeAgents.In(l.Kube, lab.Namespace).Get(t.Context(), "default")
			return err
		})
	})
}
