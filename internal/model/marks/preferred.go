package marks

import (
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

// Annotations on a Service that say where its local addresses should be.
const (
	// AnnotationPreferredNodes is written by users. It names nodes, best first.
	AnnotationPreferredNodes = "purelb.io/preferred-nodes"
	// AnnotationRebalanced is written by the rebalance command. It holds a Home for each address, joined by spaces.
	AnnotationRebalanced = "purelb.io/rebalanced"
)

const maxPreferredNodes = 64

// PreferredNodes returns the names in AnnotationPreferredNodes. A name that no node can have is left out, and is the problem.
func PreferredNodes(annotations map[string]string) (names []string, problem *base.Problem) {
	for name := range strings.FieldsFuncSeq(annotations[AnnotationPreferredNodes], func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		switch {
		case len(names) == maxPreferredNodes:
			return names, new(base.Problemf("name fewer", "only the first %d nodes count", maxPreferredNodes))
		case len(validation.IsDNS1123Subdomain(name)) > 0:
			problem = new(base.Problemf("write names that `kubectl get nodes` shows, joined by commas, as in edge-1,edge-2", "%s is not a node's name", safetext.Quote(name)))
		case !slices.Contains(names, name):
			names = append(names, name)
		}
	}
	return names, problem
}

// Home is the node to which a rebalance has sent an address.
type Home struct {
	Addr netip.Addr
	Node string
	// At tells one rebalance from the next. It is never compared with a node's clock.
	At time.Time
}

// String returns the entry as it is written.
func (h Home) String() string {
	return h.Addr.String() + "," + h.Node + "," + h.At.UTC().Format(time.RFC3339Nano)
}

// HomeOf returns the home of one of a Service's addresses, or zero.
func HomeOf(svc *corev1.Service, addr netip.Addr) Home {
	for entry := range strings.FieldsSeq(svc.Annotations[AnnotationRebalanced]) {
		if fields := strings.SplitN(entry, ",", 3); len(fields) == 3 && fields[0] == addr.String() {
			if at, err := time.Parse(time.RFC3339Nano, fields[2]); err == nil {
				return Home{addr, fields[1], at.UTC()}
			}
		}
	}
	return Home{}
}

// EncodeHomes returns a Service's AnnotationRebalanced after some changes, which may concern other Services too.
func EncodeHomes(svc *corev1.Service, changes map[netip.Addr]Home) string {
	var entries []string
	for _, addr := range StatusAddresses(svc) {
		home, changed := changes[addr]
		if !changed {
			home = HomeOf(svc, addr)
		}
		if home.Node != "" {
			entries = append(entries, home.String())
		}
	}
	return strings.Join(entries, " ")
}
