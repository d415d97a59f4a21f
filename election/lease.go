package election

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LeasePrefix, followed by a node's name, is the name of that node's Lease.
const LeasePrefix = "purelb-node-"

const (
	subnetsAnnotation  = "purelb.io/subnets"
	instanceAnnotation = "purelb.io/instance"
	wireAnnotation     = "purelb.io/wire"
	wireVersion        = 1

	defaultLeaseDuration = 10 * time.Second
	// maxLeaseEntries bounds the work that one Lease can cause its readers.
	maxLeaseEntries = 1024
)

// Lease is what a node tells its peers through the API server.
type Lease struct {
	Node string `json:"node"`
	// Instance identifies the agent that wrote the Lease.
	Instance string        `json:"instance,omitempty"`
	Duration time.Duration `json:"duration"`
	// Renewed is by the writer's clock, so the machine only notes that it changes.
	Renewed time.Time `json:"renewed"`
	Drained bool      `json:"drained,omitempty"`
	// Plain marks a Lease written by PureLB, whose Subnets have only a Prefix.
	Plain   bool       `json:"plain,omitempty"`
	Subnets []Presence `json:"subnets,omitempty"`
	// Unplugged are the subnets that the node has lost with its carrier. It may
	// return to them while the API server is down, so peers keep an ear there.
	Unplugged []Presence `json:"unplugged,omitempty"`
	// OtherMACs are those of the node's links that are not in Subnets.
	OtherMACs []MAC `json:"otherMACs,omitempty"`
}

// Presence is a node's place in one subnet.
type Presence struct {
	Prefix netip.Prefix `json:"subnet"`
	Addr   netip.Addr   `json:"address,omitzero"`
	MAC    MAC          `json:"mac,omitzero"`
	Link   string       `json:"link,omitempty"`
	Mode   Mode         `json:"mode,omitempty"`
}

// wireNote is the value of wireAnnotation.
type wireNote struct {
	Version int `json:"version"`
	// Instance repeats instanceAnnotation. After a rollback PureLB rewrites that
	// one and leaves ours behind, and the mismatch shows that ours is stale.
	Instance  string     `json:"instance,omitempty"`
	Drained   bool       `json:"drained,omitempty"`
	Subnets   []Presence `json:"subnets,omitempty"`
	Unplugged []Presence `json:"unplugged,omitempty"`
	OtherMACs []MAC      `json:"otherMACs,omitempty"`
}

// Same reports whether two Leases say the same about their node, whoever wrote
// them, when, and for how long.
func (l Lease) Same(o Lease) bool {
	return l.Node == o.Node && l.Drained == o.Drained && l.Plain == o.Plain &&
		slices.Equal(l.Subnets, o.Subnets) && slices.Equal(l.Unplugged, o.Unplugged) && slices.Equal(l.OtherMACs, o.OtherMACs)
}

// Encode writes l into obj, in a form that PureLB can read too. It leaves the
// namespace, the owner, and other labels and annotations as they are.
func (l Lease) Encode(obj *coordinationv1.Lease) error {
	note, err := json.Marshal(wireNote{wireVersion, l.Instance, l.Drained, l.Subnets, l.Unplugged, l.OtherMACs})
	if err != nil {
		return fmt.Errorf("encoding the Lease of node %s: %w", l.Node, err)
	}
	subnets := make([]string, len(l.Subnets))
	for i, p := range l.Subnets {
		subnets[i] = p.Prefix.String()
	}
	slices.Sort(subnets)

	obj.Name = LeasePrefix + l.Node
	metav1.SetMetaDataLabel(&obj.ObjectMeta, "app.kubernetes.io/name", "purelb")
	metav1.SetMetaDataLabel(&obj.ObjectMeta, "app.kubernetes.io/component", "lbnodeagent")
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, subnetsAnnotation, strings.Join(slices.Compact(subnets), ","))
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, instanceAnnotation, l.Instance)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, wireAnnotation, string(note))
	obj.Spec.HolderIdentity = new(l.Node)
	obj.Spec.LeaseDurationSeconds = new(int32((l.Duration + time.Second - 1) / time.Second))
	obj.Spec.RenewTime = new(metav1.NewMicroTime(l.Renewed))
	return nil
}

// DecodeLease reads a node's Lease, ours or PureLB's. Callers pick those out by
// [LeasePrefix].
func DecodeLease(obj *coordinationv1.Lease) (Lease, error) {
	node, ok := strings.CutPrefix(obj.Name, LeasePrefix)
	if !ok || node == "" {
		return Lease{}, fmt.Errorf("lease %q is not a node's: want the name %sNODE", obj.Name, LeasePrefix)
	}
	l := Lease{Node: node, Instance: obj.Annotations[instanceAnnotation], Duration: defaultLeaseDuration}
	if s := obj.Spec.LeaseDurationSeconds; s != nil && *s > 0 {
		l.Duration = time.Duration(*s) * time.Second
	}
	if t := obj.Spec.RenewTime; t != nil {
		l.Renewed = t.Time
	}
	key, err := wireAnnotation, l.readWire(obj.Annotations[wireAnnotation])
	if err == nil && l.Plain {
		key, err = subnetsAnnotation, l.readSubnets(obj.Annotations[subnetsAnnotation])
	}
	if n := len(l.Subnets) + len(l.Unplugged) + len(l.OtherMACs); err == nil && n > maxLeaseEntries {
		err = fmt.Errorf("%d entries, but the limit is %d", n, maxLeaseEntries)
	}
	if err != nil {
		return Lease{}, fmt.Errorf("lease %s, annotation %s: %w; delete the Lease, and its agent writes a new one", obj.Name, key, err)
	}
	return l, nil
}

func (l *Lease) readWire(text string) error {
	var note wireNote
	if text != "" {
		if err := json.Unmarshal([]byte(text), &note); err != nil {
			return err
		}
	}
	// PureLB's part of a Lease is good in every version, so it serves for one
	// that we do not know.
	if note.Version != wireVersion || note.Instance != l.Instance {
		l.Plain = true
		return nil
	}
	for _, p := range slices.Concat(note.Subnets, note.Unplugged) {
		if !p.Prefix.Contains(p.Addr) {
			return fmt.Errorf("address %s is not in subnet %s", p.Addr, p.Prefix)
		}
	}
	l.Drained, l.Subnets, l.Unplugged, l.OtherMACs = note.Drained, note.Subnets, note.Unplugged, note.OtherMACs
	return nil
}

func (l *Lease) readSubnets(text string) error {
	if text == "" {
		return nil
	}
	for field := range strings.SplitSeq(text, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(field))
		if err != nil {
			return err
		}
		l.Subnets = append(l.Subnets, Presence{Prefix: prefix.Masked()})
	}
	return nil
}
