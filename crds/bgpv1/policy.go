package bgpv1

// DefinedSet is a named list for policies to match.
type DefinedSet struct {
	// Name is the name that conditions refer to.
	Name string `json:"name"`
	// Type is prefix, neighbor, as-path or community.
	Type string `json:"type"`
	// List holds the members of any set but a prefix set: addresses or CIDRs,
	// AS path expressions, or communities.
	List []string `json:"list,omitempty"`
	// Prefixes holds the members of a prefix set.
	Prefixes []Prefix `json:"prefixes,omitempty"`
}

// Prefix matches the routes inside a range that have certain lengths.
type Prefix struct {
	// IPPrefix is the range, in CIDR form.
	IPPrefix string `json:"ipPrefix"`
	// MaskLengthMin is the shortest length to match. The default is the range's own.
	MaskLengthMin int64 `json:"maskLengthMin,omitempty"`
	// MaskLengthMax is the longest length to match. The default is maskLengthMin.
	MaskLengthMax int64 `json:"maskLengthMax,omitempty"`
}

// PolicyDefinition is a named list of statements.
type PolicyDefinition struct {
	// Name is the name that applyPolicy refers to.
	Name string `json:"name"`
	// Statements run in order, until one accepts or rejects the route.
	Statements []Statement `json:"statements"`
}

// Statement acts on the routes that meet all of its conditions.
type Statement struct {
	// Name is a label.
	Name string `json:"name"`
	// Conditions must all hold. With none, every route matches.
	Conditions Conditions `json:"conditions"`
	// Actions say what happens to a matching route.
	Actions Actions `json:"actions"`
}

// Conditions choose routes.
type Conditions struct {
	// PrefixSet tests the route's prefix.
	PrefixSet *MatchSet `json:"prefixSet,omitempty"`
	// NeighborSet tests the peer that the route comes from or goes to.
	NeighborSet *MatchSet `json:"neighborSet,omitempty"`
	// AsPathSet tests the route's AS path.
	AsPathSet *MatchSet `json:"asPathSet,omitempty"`
	// CommunitySet tests the route's communities.
	CommunitySet *MatchSet `json:"communitySet,omitempty"`
	// RpkiResult is valid, invalid or not-found. There is no RPKI server, so every route is not-found.
	RpkiResult string `json:"rpkiResult,omitempty"`
}

// MatchSet tests a route against a defined set.
type MatchSet struct {
	// Name is the name of the set.
	Name string `json:"name"`
	// Match is any (the default), invert or, for AS paths and communities, all.
	Match string `json:"match,omitempty"`
}

// Actions change a route and decide its fate.
type Actions struct {
	// RouteAction is accept, reject, or none to go on to the next statement.
	RouteAction string `json:"routeAction"`
	// Community changes the route's communities.
	Community *CommunityAction `json:"community,omitempty"`
	// Med changes the route's multi-exit discriminator.
	Med *MedAction `json:"med,omitempty"`
	// AsPrepend lengthens the route's AS path.
	AsPrepend *AsPrependAction `json:"asPrepend,omitempty"`
	// LocalPref sets the local preference. 0 leaves it unchanged.
	LocalPref int64 `json:"localPref,omitempty"`
}

// CommunityAction changes a route's communities.
type CommunityAction struct {
	// Type is add, remove or replace.
	Type string `json:"type"`
	// Communities are written as in 64600:10.
	Communities []string `json:"communities"`
}

// MedAction changes a route's multi-exit discriminator.
type MedAction struct {
	// Type is mod, which adds the value, or replace.
	Type string `json:"type"`
	// Value is the amount.
	Value int64 `json:"value"`
}

// AsPrependAction lengthens a route's AS path.
type AsPrependAction struct {
	// Asn is the AS number to prepend.
	Asn int64 `json:"asn"`
	// Repeat is how many times, up to 255. 0 prepends nothing.
	Repeat int64 `json:"repeat,omitempty"`
}

// ApplyPolicy assigns policies to the two directions.
type ApplyPolicy struct {
	// ImportPolicy acts on the routes that peers send.
	ImportPolicy *PolicyAssignment `json:"importPolicy,omitempty"`
	// ExportPolicy acts on the routes sent to peers.
	ExportPolicy *PolicyAssignment `json:"exportPolicy,omitempty"`
}

// PolicyAssignment lists the policies of one direction.
type PolicyAssignment struct {
	// Name is a label.
	Name string `json:"name,omitempty"`
	// Policies are the names of policy definitions, which run in order.
	Policies []string `json:"policies,omitempty"`
	// DefaultAction is accept (the default) or reject, for routes that no statement decides.
	DefaultAction string `json:"defaultAction,omitempty"`
}
