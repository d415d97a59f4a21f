package marks

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/election"
	"purelb/internal/base"
)

// LeasePrefix, followed by a node's name, is the name of that node's Lease.
const LeasePrefix = "purelb-node-"

const (
	subnetsAnnotation  = "purelb.io/subnets"
	instanceAnnotation = "purelb.io/instance"
	wireAnnotation     = "purelb.io/wire"
	wireVersion        = 1

	// maxLeaseEntries bounds the work that one Lease can cause its readers.
	maxLeaseEntries = 1024
)

// wireNote is the value of wireAnnotation: what peers need to probe the node, which PureLB's Leases lack.
type wireNote struct {
	Version int `json:"version"`
	// Instance repeats instanceAnnotation. After a rollback PureLB rewrites that
	// one and leaves ours behind, and the mismatch shows that ours is stale.
	Instance  string              `json:"instance,omitempty"`
	Drained   bool                `json:"drained,omitempty"`
	Subnets   []election.Presence `json:"subnets,omitempty"`
	Unplugged []election.Presence `json:"unplugged,omitempty"`
	OtherMACs []election.MAC      `json:"otherMACs,omitempty"`
	// The subnets in which the node has no address are kept apart, since an older agent would refuse the whole note.
	Bare          []election.Presence `json:"bare,omitempty"`
	BareUnplugged []election.Presence `json:"bareUnplugged,omitempty"`
}

// EncodeLease writes l into obj, in a form that PureLB can read too. It leaves the
// namespace, the owner, and other labels and annotations as they are.
func EncodeLease(l election.Lease, obj *coordinationv1.Lease) error {
	addressed := func(p election.Presence) bool { return !p.Bare() }
	note, err := json.Marshal(wireNote{
		wireVersion, l.Instance, l.Drained, base.Filter(l.Subnets, addressed), base.Filter(l.Unplugged, addressed), l.OtherMACs,
		base.Filter(l.Subnets, election.Presence.Bare), base.Filter(l.Unplugged, election.Presence.Bare),
	})
	if err != nil {
		return fmt.Errorf("encoding the Lease of node %s: %w", l.Node, err)
	}
	subnets := base.Map(l.Subnets, func(p election.Presence) string { return p.Prefix.String() })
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
func DecodeLease(obj *coordinationv1.Lease) (election.Lease, error) {
	node, ok := strings.CutPrefix(obj.Name, LeasePrefix)
	if !ok || node == "" {
		return election.Lease{}, fmt.Errorf("lease %q is not a node's: want the name %sNODE", obj.Name, LeasePrefix)
	}
	l := election.Lease{Node: node, Instance: obj.Annotations[instanceAnnotation], Duration: duration(obj), Renewed: renewTime(obj)}
	key, err := wireAnnotation, readWire(&l, obj.Annotations[wireAnnotation])
	if err == nil && l.Plain {
		key, err = subnetsAnnotation, readSubnets(&l, obj.Annotations[subnetsAnnotation])
	}
	if n := len(l.Subnets) + len(l.Unplugged) + len(l.OtherMACs); err == nil && n > maxLeaseEntries {
		err = fmt.Errorf("%d entries, but the limit is %d", n, maxLeaseEntries)
	}
	if err != nil {
		return election.Lease{}, fmt.Errorf("lease %s, annotation %s: %w; delete the Lease, and its agent writes a new one", obj.Name, key, err)
	}
	return l, nil
}

func readWire(l *election.Lease, text string) error {
	var note wireNote
	if text != "" {
		if err := json.Unmarshal([]byte(text), &note); err != nil {
			return err
		}
	}
	// Every version writes PureLB's annotations too, so read those in place of a note that is stale
	// or of an unknown version.
	if note.Version != wireVersion || note.Instance != l.Instance {
		l.Plain = true
		return nil
	}
	for _, p := range slices.Concat(note.Subnets, note.Unplugged) {
		if !p.Prefix.Contains(p.Addr) {
			return fmt.Errorf("address %s is not in subnet %s", p.Addr, p.Prefix)
		}
	}
	for _, p := range slices.Concat(note.Bare, note.BareUnplugged) {
		if !p.Prefix.IsValid() || !p.Bare() {
			return fmt.Errorf("bare subnet %s needs a MAC and no address", p.Prefix)
		}
	}
	l.Drained, l.OtherMACs = note.Drained, note.OtherMACs
	l.Subnets, l.Unplugged = append(note.Subnets, note.Bare...), append(note.Unplugged, note.BareUnplugged...)
	return nil
}

func readSubnets(l *election.Lease, text string) error {
	if text == "" {
		return nil
	}
	for field := range strings.SplitSeq(text, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(field))
		if err != nil {
			return err
		}
		l.Subnets = append(l.Subnets, election.Presence{Prefix: prefix.Masked()})
	}
	return nil
}
