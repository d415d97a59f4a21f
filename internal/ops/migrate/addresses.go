package migrate

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

type serviceAddresses struct {
	Name      string       `json:"name"`
	UID       types.UID    `json:"uid"`
	Addresses []netip.Addr `json:"addresses"`
}

func listServiceAddresses(ctx context.Context, client *kube.Client) ([]serviceAddresses, error) {
	services, err := kube.Services.In(client, "").List(ctx)
	var all []serviceAddresses
	for _, svc := range services {
		if svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
			all = append(all, serviceAddresses{kube.Key(svc), svc.UID, marks.StatusAddresses(svc)})
		}
	}
	return all, err
}

// checkAddresses compares the Services' addresses with those in before. A Service that has been
// deleted since, or that got its first address, has lost nothing.
func checkAddresses(ctx context.Context, client *kube.Client, before []serviceAddresses, out io.Writer) error {
	now, err := listServiceAddresses(ctx, client)
	if err != nil {
		return err
	}
	current := map[types.UID][]netip.Addr{}
	for _, svc := range now {
		current[svc.UID] = svc.Addresses
	}
	var changes []string
	kept := 0
	for _, svc := range before {
		addresses, exists := current[svc.UID]
		switch {
		case len(svc.Addresses) == 0:
		case !exists:
			fmt.Fprintf(out, "    Service %q has been deleted, or is no longer a LoadBalancer\n", svc.Name)
		case slices.ContainsFunc(svc.Addresses, func(addr netip.Addr) bool { return !slices.Contains(addresses, addr) }):
			changes = append(changes, fmt.Sprintf("%s had %v and has %v", svc.Name, svc.Addresses, addresses))
		default:
			kept++
		}
	}
	fmt.Fprintf(out, "    Services with the addresses that they had: %d\n", kept)
	if len(changes) > 0 {
		return changedAddresses(strings.Join(changes, "; "))
	}
	return nil
}

// changedAddresses is the error of Services that lost an address. Running the command again does not mend it.
type changedAddresses string

func (c changedAddresses) Error() string {
	return fmt.Sprintf("something else changed addresses meanwhile: %s; ask for the old ones with the annotation purelb.io/addresses", string(c))
}
