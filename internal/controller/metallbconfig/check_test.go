package metallbconfig

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"purelb/crds/kaasv1alpha1"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

const (
	goodLabels = marks.LabelCluster + ": shop, " + marks.LabelProvider + ": vsphere"
	goodSpec   = "ipAddressPools: [{name: a, spec: {addresses: [192.0.2.0/28]}}], l2Advertisements: [{name: a}]"
)

func testConfig(t *testing.T, labels, spec string) *kaasv1alpha1.MetalLBConfig {
	t.Helper()
	c := &kaasv1alpha1.MetalLBConfig{}
	if err := yaml.UnmarshalStrict([]byte("{metadata: {namespace: retail, labels: {"+labels+"}}, spec: {"+spec+"}}"), c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCheckNamesAFieldThatCannotBeDecoded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"items":[{"spec":{"ipAddressPools":[{"name":"a","spec":{"addresses":["192.0.2.0/28"],"autoAssign":"no"}}]}},{}]}`)
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	configs, err := kinds.MetalLBConfigs.In(client, "retail").List(t.Context())
	if err != nil || len(configs) != 2 {
		t.Fatalf("the list has %d configs, and the error %v", len(configs), err)
	}
	if _, problems := read.MetalLBConfig(configs[0]); len(problems) == 0 || problems[0].Field != "spec.ipAddressPools[0].spec.autoAssign" {
		t.Errorf("the problems are %v", problems)
	}
}

func TestCheck(t *testing.T) {
	for _, tc := range []struct{ labels, spec, want string }{
		{goodLabels, goodSpec, ""},
		{goodLabels + ", kaas.mirantis.com/region: anywhere", "", ""},
		{marks.LabelProvider + ": baremetal", goodSpec, marks.LabelCluster + " is missing"},
		{marks.LabelCluster + ": shop", goodSpec, marks.LabelProvider + " is missing"},
		{marks.LabelCluster + ": shop, " + marks.LabelProvider + ": aws", goodSpec, `is "aws"`},
		{goodLabels, "ipAddressPools: [{name: a, spec: {addresses: [192.0.2.0/28]}}, {name: b, spec: {addresses: [oops]}}]", `spec.ipAddressPools[1].spec.addresses[0]: "oops"`},
		{goodLabels, goodSpec + ", addressPools: [{name: b, spec: {protocol: layer2, addresses: [192.0.2.8/32]}}]", "spec.addressPools[0].spec.addresses[0]: 192.0.2.8-192.0.2.8 overlaps"},
		{goodLabels, goodSpec + ", addressPools: [{name: a, spec: {protocol: layer2, addresses: [10.0.0.8/32]}}]", `].name: the name "a" is taken`},
		{goodLabels, "l2Advertisements: [{name: a}, {name: a}]", "spec.l2Advertisements[1].name"},
		{goodLabels, "l2Advertisements: [{name: ../a}]", "cannot be an object's name"},
		{goodLabels, "l2Advertisements: [{name: a, labels: {x: a b}}]", "spec.l2Advertisements[0].labels"},
		{goodLabels, "bgpPeers: [{name: a}]", "spec.bgpPeers: it is not propagated"},
		{goodLabels, "templateName: t", "spec.templateName"},
		{goodLabels, "l2Advertisements: [" + strings.Repeat("{name: a},", 501) + "]", "the limit is 500"},
	} {
		_, problems := read.MetalLBConfig(testConfig(t, tc.labels, tc.spec))
		got := model.Summary(problems)
		if !strings.Contains(got, tc.want) || (tc.want == "" && got != "") {
			t.Errorf("%s %.100s:\n got %q\nwant %q", tc.labels, tc.spec, got, tc.want)
		}
	}
}

func TestRank(t *testing.T) {
	at := func(name string, second int64, version, verdict string) *kaasv1alpha1.MetalLBConfig {
		c := testConfig(t, goodLabels, "")
		c.Name, c.CreationTimestamp, c.ResourceVersion = name, metav1.Unix(second, 0), version
		if verdict != "" {
			c.Status.UpdateResult = &kaasv1alpha1.Result{Message: verdict}
		}
		return c
	}
	for name, configs := range map[string][]*kaasv1alpha1.MetalLBConfig{
		"the older":                  {at("a", 2, "1", updateSucceeded), at("winner", 1, "9", lostTo)},
		"in one second, the earlier": {at("a", 1, "10", ""), at("winner", 1, "9", "")},
		"the verdict stands":         {at("a", 1, "5", lostTo), at("winner", 1, "9", "a bad range")},
	} {
		if got := rank(configs, clusterID{"retail", "shop"})[0].Name; got != "winner" {
			t.Errorf("%s: %s wins", name, got)
		}
	}
}

func TestStatusChangesOnlyWithNews(t *testing.T) {
	c, now := testConfig(t, goodLabels, goodSpec), metav1.Unix(0, 0)
	for i, step := range []struct {
		outcome
		news bool
	}{
		{outcome{changed: true}, true},
		{outcome{}, false},
		{outcome{changed: true}, true},
		{outcome{propagate: errors.New("read tcp 10.0.0.1:4001->10.0.0.2:443: reset")}, true},
		{outcome{propagate: errors.New("read tcp 10.0.0.1:4002->10.0.0.2:443: reset")}, false},
		{outcome{update: errors.New("a bad range")}, true},
		{outcome{update: errors.New("a bad range")}, false},
	} {
		now = metav1.NewTime(now.Add(time.Second))
		next := step.status(c, now)
		if news := !reflect.DeepEqual(next, c.Status); news != step.news {
			t.Errorf("step %d: the status changed: %t, want %t", i, news, step.news)
		}
		c.Status = next
	}
	if !reflect.DeepEqual(c.Status.Objects, c.Spec.Objects) {
		t.Errorf("the last good objects are gone: %+v", c.Status.Objects)
	}
}
