package kube

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/crds/metallbv1beta2"
	"purelb/crds/purelbv2"
)

func mustDecode[T any](t *testing.T, text string) *T {
	t.Helper()
	obj, err := as[T](decode([]byte(text), func() any { return new(T) }))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return obj
}

func TestABadFieldIsNamedAndTheRestIsRead(t *testing.T) {
	for _, tc := range []struct{ spec, rest, field, message string }{
		{`{"remote":{"v4pools":[{"pool":"a"},{"pool":"b","aggregation":99999999999}]}}`, `{"remote":{"v4pools":[{"pool":"a"},{"pool":"b"}]}}`,
			"spec.remote.v4pools[1].aggregation", "99999999999 is out of range"},
		{`{"local":{"v4pools":{"pool":"a"},"multiPool":true}}`, `{"local":{"multiPool":true}}`, "spec.local.v4pools", "a map is not valid here"},
		{`{"namespaces":["a",true],"netbox":[1]}`, `{"namespaces":["a",""]}`, "spec.namespaces[1]", "a boolean is not valid here"},
		{`"local"`, `{}`, "spec", "this string is not valid here"},
	} {
		sg := mustDecode[purelbv2.ServiceGroup](t, `{"metadata":{"name":"lan","annotations":{"a":"b"}},"status":{"ipam":"Cluster"},"spec":`+tc.spec+`}`)
		if bad := BadFieldOf(sg); bad == nil || bad.Field != tc.field || bad.Message != tc.message {
			t.Errorf("%s: got %+v, want %s: %s", tc.spec, bad, tc.field, tc.message)
		}
		want := mustDecode[purelbv2.ServiceGroupSpec](t, tc.rest)
		if !reflect.DeepEqual(&sg.Spec, want) || sg.Name != "lan" || sg.Annotations["a"] != "b" || sg.Status.IPAM != "Cluster" {
			t.Errorf("%s: the rest is %+v", tc.spec, sg)
		}
	}
}

func TestABadPasswordIsNotShown(t *testing.T) {
	bad := BadFieldOf(mustDecode[metallbv1beta2.BGPPeer](t, `{"spec":{"password":314159}}`))
	if bad == nil || bad.Field != "spec.password" || bad.Message != "a number is not valid here" {
		t.Errorf("got %+v", bad)
	}
}

func TestABadPartOfAStatusIsDroppedWhole(t *testing.T) {
	sg := mustDecode[purelbv2.ServiceGroup](t, `{"spec":{"local":{}},"status":{"ipam":"Cluster","lastGoodSpec":{"local":{},"namespaces":7}}}`)
	if BadFieldOf(sg) != nil || sg.Spec.Local == nil || !reflect.DeepEqual(sg.Status, purelbv2.ServiceGroupStatus{IPAM: "Cluster"}) {
		t.Errorf("got %+v", sg)
	}
}

func TestAnObjectWithABadFieldIsNotWrittenBack(t *testing.T) {
	cluster, _ := newLeaseServer().connect(t)
	sg := mustDecode[purelbv2.ServiceGroup](t, `{"metadata":{"name":"lan"},"spec":{"namespaces":7}}`)
	if _, err := Custom[purelbv2.ServiceGroup](purelbv2.Group, purelbv2.Version, "servicegroups", "ServiceGroup").In(cluster.Client, "ns").Update(t.Context(), sg); err == nil || !strings.Contains(err.Error(), "spec.namespaces") {
		t.Errorf("got %v", err)
	}
}

func TestAnAnswerOfAnotherKindIsAnError(t *testing.T) {
	if svc, err := as[corev1.Service](&corev1.Node{}, nil); svc != nil || err == nil {
		t.Errorf("a Node was read as the Service %v, with the error %v", svc, err)
	}
}
