package bgp

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/osrg/gobgp/v4/api"

	"purelb/internal/base"
)

// One policy in each direction serves all peers. Everything that differs
// between peers is compiled into those two, guarded by neighbour sets.
//
// The statements pass facts to each other as tags: large communities of the
// reserved AS 0, which are stripped before a route leaves.
const (
	tagSpace = 0x706c
	// A route has passed the global filter, or its peer's.
	tagPassedGlobal = 1
	tagPassedPeer   = 2
	// tagOffered marks one of our routes that is meant for the peer.
	tagOffered = 3
	// Higher tags stand for offers.
	lastFixedTag = tagOffered

	importPolicy = "import"
	exportPolicy = "export"

	defaultLocalPref = 100
)

func tag(n uint32) string { return fmt.Sprintf("0:%d:%d", tagSpace, n) }

// policyInputs is everything that decides which routes a session gives and gets, except the MED, which all share.
type policyInputs struct {
	Name          string
	Addr          netip.Addr
	Global, Own   Policy
	OwnRoutesOnly bool
	Hops          nextHops
}

func (l *loop) policyInputs(s *session) *policyInputs {
	return &policyInputs{s.Name, s.addr, l.config.Policy, s.Policy, s.OwnRoutesOnly, s.hops}
}

// assignPolicies puts the two policies in force. Replacing them keeps them so.
func (e *engine) assignPolicies() error {
	policies := map[api.PolicyDirection]*api.Policy{api.PolicyDirection_POLICY_DIRECTION_IMPORT: {Name: importPolicy}, api.PolicyDirection_POLICY_DIRECTION_EXPORT: {Name: exportPolicy}}
	err := e.SetPolicies(background, &api.SetPoliciesRequest{Policies: slices.Collect(maps.Values(policies))})
	for direction, p := range policies {
		if err == nil {
			err = e.SetPolicyAssignment(background, &api.SetPolicyAssignmentRequest{Assignment: &api.PolicyAssignment{
				Name: "global", Direction: direction, Policies: []*api.Policy{p}, DefaultAction: api.RouteAction_ROUTE_ACTION_ACCEPT,
			}})
		}
	}
	return err
}

// installPolicy replaces the policy, and runs the routes of the sessions whose
// policy has changed through it again.
func (l *loop) installPolicy() error {
	if err := l.engine.SetPolicies(background, l.compile()); err != nil {
		return fmt.Errorf("install the policy: %w", err)
	}
	peers := l.engine.peers()
	for _, s := range l.sessions {
		inputs := l.policyInputs(s)
		if !reflect.DeepEqual(s.policyInputs, inputs) {
			l.engine.refresh(s, peers, api.ResetPeerRequest_DIRECTION_BOTH)
		} else if l.engine.med != l.outbidding.MED {
			// A new MED is urgent, and must not wait for the peer's routes to pass the import policy again.
			l.engine.refresh(s, peers, api.ResetPeerRequest_DIRECTION_OUT)
		}
		s.policyInputs = inputs
	}
	l.engine.med = l.outbidding.MED
	l.table.newOffers, l.report.urgent, l.report.stale = false, true, true
	return nil
}

// refresh runs a session's routes through the policy again.
func (e *engine) refresh(s *session, peers map[string]*api.Peer, direction api.ResetPeerRequest_Direction) {
	if s.key == "" {
		return
	}
	for _, key := range s.members(peers) {
		// It fails only for a dynamic peer that has just left.
		_ = e.ResetPeer(background, &api.ResetPeerRequest{Address: key, Soft: true, Direction: direction})
	}
}

// compile builds both policies.
func (l *loop) compile() *api.SetPoliciesRequest {
	c := &compiler{request: &api.SetPoliciesRequest{}}
	sessions := slices.DeleteFunc(l.sorted(), func(s *session) bool { return len(s.scope) == 0 })

	c.begin(importPolicy)
	c.emit(&api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL}, &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_ACCEPT})
	c.stripTags()
	c.filter(l.config.Policy.In, everyone, tagPassedGlobal)
	for _, s := range sessions {
		if s.OwnRoutesOnly {
			c.emitFor(s.scope, &api.Conditions{}, reject)
		}
		c.filter(s.Policy.In, s.scope, tagPassedPeer)
	}
	c.stripTags()

	c.begin(exportPolicy)
	c.offers(l.table, sessions)
	if med := l.outbidding.MED; med != 0 {
		c.emit(&api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL}, &api.Actions{Med: &api.MedAction{Type: api.MedAction_TYPE_REPLACE, Value: int64(med)}})
	}
	for _, s := range sessions {
		if s.ExternalOnly {
			// A peer in our own AS is up for a moment before we end its session. Only towards such a peer is the AS path empty.
			c.emitFor(s.scope, &api.Conditions{AsPathSet: c.patternTest(api.DefinedType_DEFINED_TYPE_AS_PATH, &Match[string]{Members: []string{"^$"}})}, reject)
		}
		c.nextHop(s, l.engine.internal(s))
		if s.OwnRoutesOnly {
			c.emitFor(s.scope, &api.Conditions{LargeCommunitySet: c.lacksTags(tagOffered)}, reject)
		}
	}
	c.filter(l.config.Policy.Out, everyone, tagPassedGlobal)
	for _, s := range sessions {
		c.filter(s.Policy.Out, s.scope, tagPassedPeer)
		if !l.engine.internal(s) && !slices.Contains(l.config.Identity.ConfederationMembers, s.PeerASN) {
			// A node carries traffic between external peers only if a statement has accepted the route.
			c.emitFor(s.scope, &api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_EXTERNAL, LargeCommunitySet: c.lacksTags(tagPassedGlobal, tagPassedPeer)}, reject)
		}
	}
	c.stripTags()
	return c.request
}

var reject = &api.Actions{RouteAction: api.RouteAction_ROUTE_ACTION_REJECT}

// compiler appends statements to a policy, and the sets they need to the request.
type compiler struct {
	request *api.SetPoliciesRequest
	policy  *api.Policy
}

func (c *compiler) begin(name string) {
	c.policy = &api.Policy{Name: name}
	c.request.Policies = append(c.request.Policies, c.policy)
}

func (c *compiler) emit(when *api.Conditions, then *api.Actions) {
	name := fmt.Sprint(c.policy.Name, len(c.policy.Statements))
	c.policy.Statements = append(c.policy.Statements, &api.Statement{Name: name, Conditions: when, Actions: then})
}

// emitFor limits a statement to the peers in scope.
func (c *compiler) emitFor(scope []netip.Prefix, when *api.Conditions, then *api.Actions) {
	if len(scope) == 0 {
		return // To GoBGP an empty set is everyone.
	}
	set := &api.DefinedSet{DefinedType: api.DefinedType_DEFINED_TYPE_NEIGHBOR, List: base.Map(scope, netip.Prefix.String)}
	when.NeighborSet = c.define(set, api.MatchSet_TYPE_ANY)
	c.emit(when, then)
}

func (c *compiler) define(set *api.DefinedSet, how api.MatchSet_Type) *api.MatchSet {
	set.Name = fmt.Sprint("set", len(c.request.DefinedSets))
	c.request.DefinedSets = append(c.request.DefinedSets, set)
	return &api.MatchSet{Name: set.Name, Type: how}
}

func (c *compiler) hasTag(n uint32) *api.Conditions {
	return &api.Conditions{LargeCommunitySet: c.define(tagSet(n), api.MatchSet_TYPE_ANY)}
}

// lacksTags matches the routes that have none of the tags.
func (c *compiler) lacksTags(tags ...uint32) *api.MatchSet {
	return c.define(tagSet(tags...), api.MatchSet_TYPE_INVERT)
}

func tagSet(tags ...uint32) *api.DefinedSet {
	return &api.DefinedSet{DefinedType: api.DefinedType_DEFINED_TYPE_LARGE_COMMUNITY, List: base.Map(tags, tag)}
}

func (c *compiler) stripTags() {
	c.emit(nil, &api.Actions{LargeCommunity: change(api.CommunityAction_TYPE_REMOVE, fmt.Sprintf("^0:%d:[0-9]+$", tagSpace))})
}

func change(how api.CommunityAction_Type, communities ...string) *api.CommunityAction {
	if len(communities) == 0 && how != api.CommunityAction_TYPE_REPLACE {
		return nil
	}
	return &api.CommunityAction{Type: how, Communities: communities}
}

// offers gives our routes the attributes that are meant for the peer, and
// rejects those that are not meant for it.
func (c *compiler) offers(t *table, sessions []*session) {
	c.emit(&api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL}, &api.Actions{LocalPref: &api.LocalPrefAction{Value: defaultLocalPref}})
	keys := slices.Sorted(maps.Keys(t.offers))
	// Of two offers of one route, the higher preference comes last, and so stands.
	base.Sort(keys, func(a, b string) int { return cmp.Compare(t.offers[a].LocalPref, t.offers[b].LocalPref) })
	for _, key := range keys {
		o, scope := t.offers[key], everyone
		if len(o.Peers) > 0 {
			scope = nil
			for _, s := range sessions {
				if slices.Contains(o.Peers, s.Name) {
					scope = append(scope, s.scope...)
				}
			}
		}
		large, standard := base.Filter(o.Communities, IsLargeCommunity), slices.DeleteFunc(slices.Clone(o.Communities), IsLargeCommunity)
		if len(o.Communities) > 0 {
			// Another offer may have added the same ones.
			c.emitFor(scope, c.hasTag(o.tag), &api.Actions{Community: change(api.CommunityAction_TYPE_REMOVE, standard...), LargeCommunity: change(api.CommunityAction_TYPE_REMOVE, large...)})
		}
		c.emitFor(scope, c.hasTag(o.tag), &api.Actions{
			Community:      change(api.CommunityAction_TYPE_ADD, standard...),
			LargeCommunity: change(api.CommunityAction_TYPE_ADD, append(large, tag(tagOffered))...),
			LocalPref:      localPref(o.LocalPref),
		})
	}
	c.emit(&api.Conditions{RouteType: api.Conditions_ROUTE_TYPE_LOCAL, LargeCommunitySet: c.lacksTags(tagOffered)}, reject)
}

func localPref(n uint32) *api.LocalPrefAction {
	if n == 0 {
		return nil
	}
	return &api.LocalPrefAction{Value: n}
}

func (c *compiler) nextHop(s *session, internal bool) {
	when := &api.Conditions{AfiSafiIn: []*api.Family{families[s.hops.Family]}}
	if internal {
		// Learned routes keep their next hop within an AS.
		when.RouteType = api.Conditions_ROUTE_TYPE_LOCAL
	}
	if s.hops.holdsBack() {
		c.emitFor(s.scope, when, reject)
	} else if s.hops.Addr.IsValid() {
		c.emitFor(s.scope, when, &api.Actions{Nexthop: &api.NexthopAction{Address: s.hops.Addr.String()}})
	}
}
