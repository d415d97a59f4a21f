package read

import (
	"fmt"
	"slices"
	"strings"

	"purelb/bgp"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
)

const communityForms = "write A:B with numbers up to 65535, or large:A:B:C"

// readCommunities collects the aliases. The older object keeps a name that two define.
func (c *builder) readCommunities(objects []*mlb.Community) {
	c.metalLB.aliases = map[string]string{}
	byAge := func(a, b *mlb.Community) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	for _, o := range slices.SortedStableFunc(slices.Values(objects), byAge) {
		if spec := readVersions(c, kinds.Communities, o, o.Spec, c.community).inForce(); spec != nil {
			for _, alias := range spec.Communities {
				c.metalLB.aliases[alias.Name] = alias.Value
			}
		}
	}
}

func (c *builder) community(k *checker, s *mlb.CommunitySpec) *mlb.CommunitySpec {
	seen := map[string]bool{}
	for i, alias := range s.Communities {
		path := fmt.Sprintf("spec.communities[%d]", i)
		if _, taken := c.metalLB.aliases[alias.Name]; taken || seen[alias.Name] {
			k.report(model.ReasonConflict, path+".name", base.Errorf("define each alias once", "%s is already defined", safetext.Quote(alias.Name)))
		}
		seen[alias.Name] = true
		if _, ok := metalLBCommunity(alias.Value); !ok {
			k.fail(path+".value", communityForms, "%s is not a community", safetext.Quote(alias.Value))
		}
	}
	return s
}

// metalLBCommunity reads "A:B" or "large:A:B:C".
func metalLBCommunity(text string) (plain string, ok bool) {
	return bgp.ParseCommunity(strings.CutPrefix(strings.TrimSpace(text), "large:"))
}
