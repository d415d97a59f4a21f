package ucloud

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
)

// releasedRecord was written, and sealed with "test-key", before a record could hold a subnet.
const releasedRecord = `{"version":1,"uid":"uid-1","scope":"cn-bj2/org-1","kind":"ALB","internal":true,"tenure":"made",` +
	`"lb":{"id":"alb-1","creating":"2026-01-02T03:04:05.000000006Z","missing":"2026-01-02T03:04:05.000000006Z","deleting":true,"quantity":2},` +
	`"eip":{"id":"eip-1","quantity":3},"listening":"2026-01-02T03:04:05.000000006Z","relistened":true,` +
	`"seal":"9mN6c00thR0yUv75YLPXa3COzKxw2Y9BeAszWv36bvo="}`

func TestAReleasedRecordOpensWholeAndSealed(t *testing.T) {
	svc := &corev1.Service{}
	svc.UID, svc.Annotations = "uid-1", map[string]string{recordAnnotation: releasedRecord}
	at := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	got, _ := marks.ReadCloudRecord(svc)
	want(t, "the record", got, marks.CloudRecord{
		Version: 1, UID: "uid-1", Scope: "cn-bj2/org-1", Kind: marks.ALB, Internal: true, Origin: marks.OriginMade, ListenerRequested: at, ListenerRetried: true,
		LB:  marks.CloudResource{ID: "alb-1", Creating: at, Missing: at, Deleting: true, Quantity: 2},
		EIP: marks.CloudResource{ID: "eip-1", Quantity: 3},
	})
	want(t, "whether the seal holds", settings{privateKey: "test-key"}.wrote(svc), true)
}
