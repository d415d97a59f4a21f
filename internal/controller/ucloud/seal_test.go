package ucloud

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/model/marks"
	"purelb/test/ulbsim"
)

// forge edits a Service's record, and leaves the seal as it was.
func (w *world) forge(name string, change func(*marks.CloudRecord)) {
	w.edit(name, func(svc *corev1.Service) {
		var stored sealed
		if err := json.Unmarshal([]byte(svc.Annotations[recordAnnotation]), &stored); err != nil {
			w.Fatal(err)
		}
		change(&stored.CloudRecord)
		text, err := json.Marshal(stored)
		want(w, "the encoding's error", err, nil)
		svc.Annotations[recordAnnotation] = string(text)
	})
}

func TestEditedAnnotationsGiveNoHoldOnAUsersResources(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(w *world, lb, eip string){
		"load balancer": func(w *world, lb, _ string) { w.forge("web", func(r *marks.CloudRecord) { r.LB.ID = lb }) },
		"EIP":           func(w *world, _, eip string) { w.forge("web", func(r *marks.CloudRecord) { r.EIP.ID = eip }) },
		"tenure": func(w *world, lb, eip string) {
			w.annotate("web", ann{annID: lb})
			w.sync("web")
			w.forge("web", func(r *marks.CloudRecord) { r.Origin, r.EIP.ID = marks.OriginMade, eip })
		},
		"id-provision": func(w *world, lb, _ string) {
			w.annotate("web", ann{annID: lb})
			w.sync("web")
			w.edit("web", func(svc *corev1.Service) { svc.Annotations = ann{annotationPrefix + annProvisioned: lb} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var lb, free string
			w.sim.Console(func(c *ulbsim.Cloud) {
				lb = c.AddBalancer(ulbsim.Balancer{Kind: ulbsim.ULB4, Name: "mine"}).ID
				c.AddEIP(ulbsim.EIP{Name: "mine", BoundTo: lb, PayMode: "Bandwidth", Bandwidth: 7})
				free = c.AddEIP(ulbsim.EIP{Name: "spare", PayMode: "Bandwidth", Bandwidth: 7}).ID
			})
			theirs := w.inventory()
			w.serve("web", nil)
			edit(w, lb, free)
			w.annotate("web", ann{annEIPBandwidth: "3"})
			w.sync("web")
			w.remove("web")
			want(t, "the cloud", w.inventory(), theirs)
		})
	}
}

func TestARecordSealedWithAnEarlierKeyLosesNothing(t *testing.T) {
	w := parallelWorld(t)
	w.serve("made", nil)
	w.serve("named", ann{annID: w.userBalancer(ulbsim.ULB4, false)})
	w.pluginService("adopted", nil)
	w.sync("adopted")
	w.serve("kept", nil)
	beforeLeaving := w.holding("kept")
	w.edit("kept", setType(corev1.ServiceTypeNodePort))
	w.sync("kept")
	w.edit("kept", setType(corev1.ServiceTypeLoadBalancer))
	for _, name := range []string{"made", "named", "adopted", "kept"} {
		before := w.holding(name)
		if before.origin == marks.OriginKept {
			before = beforeLeaving
		}
		w.edit(name, func(svc *corev1.Service) {
			r, _ := marks.ReadCloudRecord(svc)
			text, err := json.Marshal(sealed{r, settings{privateKey: "earlier"}.seal(r)})
			want(t, "the encoding's error", err, nil)
			svc.Annotations[recordAnnotation] = string(text)
		})
		w.sync(name)
		want(t, name, w.holding(name), before)
		w.wantQuiet(name)
		w.remove(name)
	}
	w.wantCounts(1, 1)
}
