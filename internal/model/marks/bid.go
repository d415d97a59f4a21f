package marks

import (
	"encoding/json"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const bidAnnotation = "purelb.io/outbidding"

// Bid is what a node's Lease says about outbidding. That it is there at all says that the agent can outbid.
type Bid struct {
	// MED is what the node's routes carry, or 0 for none.
	MED uint32 `json:"med,omitzero"`
	// Resuming is set while routers may still hold routes of an earlier agent, which could not outbid.
	Resuming bool `json:"resuming,omitzero"`
}

type signedBid struct {
	// Instance repeats instanceAnnotation. After a rollback, the mismatch shows that the bid is a leftover.
	Instance string `json:"instance"`
	Bid
}

// Encode writes the bid on a Lease, after [EncodeLease].
func (b Bid) Encode(lease *coordinationv1.Lease) {
	text, _ := json.Marshal(signedBid{lease.Annotations[instanceAnnotation], b}) // Plain values cannot fail.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, bidAnnotation, string(text))
}

// ReadBid returns nil if the agent that wrote the Lease cannot outbid.
func ReadBid(lease *coordinationv1.Lease) *Bid {
	var b signedBid
	if json.Unmarshal([]byte(lease.Annotations[bidAnnotation]), &b) != nil || b.Instance != lease.Annotations[instanceAnnotation] {
		return nil
	}
	return &b.Bid
}
