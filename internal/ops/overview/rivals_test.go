package overview

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestKubeVIPIsARivalHoweverItIsToldToServeServices(t *testing.T) {
	for container, want := range map[string]bool{
		`{name: kube-vip, env: [{name: svc_enable, value: "true"}]}`:                      true,
		`{name: kube-vip, env: [{name: svc_enable, value: "True"}]}`:                      true,
		`{name: kube-vip, args: [manager, --services]}`:                                   true,
		`{name: vip, image: "registry.example/kube-vip:v1", args: [--services]}`:          true,
		`{name: kube-vip, args: [--services], env: [{name: svc_enable, value: "false"}]}`: false,
		`{name: kube-vip, args: [--controlplane]}`:                                        false,
		`{name: other, args: [--services]}`:                                               false,
	} {
		var ds daemonSet
		if err := yaml.Unmarshal([]byte(`spec: {template: {spec: {containers: [`+container+`]}}}`), &ds); err != nil {
			t.Fatal(err)
		}
		if _, got := rivalIn(&ds); got != want {
			t.Errorf("%s: got %v, want %v", container, got, want)
		}
	}
}
