package ucloud

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/model/marks"
	"purelb/test/golden"
	"purelb/test/ulbsim"
)

// The seal covers the record as it is encoded, so a renamed or reordered field would break it.
func TestGoldenRecord(t *testing.T) {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{
		UID:         "11111111-2222-4333-8444-555555555555",
		Annotations: map[string]string{recordAnnotation: string(golden.Bytes(t, "cloud-record-every-field.json"))},
	}}
	at := func(second int) time.Time { return time.Date(2026, 1, 2, 3, 4, second, 0, time.UTC) }
	got, _ := marks.ReadCloudRecord(svc)
	want(t, "the record", got, marks.CloudRecord{
		Version: 1, UID: svc.UID, Scope: "cn-bj2/org-1", Kind: marks.ALB, Internal: true, Origin: marks.OriginMade,
		LB:                marks.CloudResource{ID: "alb-1", Creating: at(1), Missing: at(2), Deleting: true, Quantity: 3, Subnet: "subnet-1"},
		EIP:               marks.CloudResource{ID: "eip-2", Creating: at(4), Missing: at(5), Deleting: true, Quantity: 6, Subnet: "subnet-2"},
		ListenerRequested: at(7), ListenerRetried: true, Direct: true, RemoveCordoned: true,
	})
	want(t, "whether its seal holds", settings{privateKey: ulbsim.PrivateKey}.wrote(svc), true)
}

func TestGoldenCloud(t *testing.T) {
	const ulb, alb, keptULB = "cloud-ulb", "cloud-alb-with-a-name-too-long-for-the-cloud", "cloud-kept"
	for _, withRecords := range []bool{true, false} {
		w := newWorld(t)
		stored := golden.Decode[ulbsim.Cloud](t, "cloud.json")
		w.sim.Console(func(c *ulbsim.Cloud) { c.Balancers, c.EIPs, c.Hosts = stored.Balancers, stored.EIPs, stored.Hosts })
		for i, host := range stored.Hosts[:2] { // The third node was excluded.
			w.editNode(i+1, func(n *corev1.Node) { n.Labels[hostLabels[0]], n.Status.Addresses[0].Address = host.ID, host.IP })
		}
		w.mu.Lock()
		for _, svc := range golden.Objects[corev1.Service](t, "cloud-services.yaml", "Service") {
			if !withRecords { // The marks in the cloud must then lead to the same resources.
				delete(svc.Annotations, recordAnnotation)
				delete(svc.Annotations, annotationPrefix+"id-provision")
			}
			w.put(svc)
		}
		w.mu.Unlock()

		for _, name := range []string{ulb, alb, keptULB} {
			w.sync(name)
		}
		want(t, "the changes to the cloud", w.cloudWrites(), nil)
		want(t, "the ULB", w.holding(ulb), holding{marks.ULB4, "ulb-1", "eip-2", false, marks.OriginMade})
		want(t, "the ALB", w.holding(alb), holding{marks.ALB, "alb-6", "", true, marks.OriginMade})
		want(t, "the addresses", w.address(ulb)+" "+w.address(alb), "198.18.0.3 10.9.0.7")
		if withRecords {
			want(t, "the kept ULB", w.holding(keptULB), holding{marks.ULB4, "ulb-10", "eip-11", false, marks.OriginKept})
		}
		w.remove(ulb)
		w.remove(alb)
		w.wantCounts(1, 1)
	}
}
