package rebalance

import (
	"math"
	"slices"
)

// item is an address. Nodes are numbered.
type item struct {
	// holder has it now, and need not be among the allowed nodes, of which there is at least one.
	holder  int
	allowed []int
}

// hop is the cheapest way to shift one address's worth of load from one node to another.
type hop struct {
	// cost is the change in the number of moves.
	cost int
	// item goes first, to the node via.
	item, via int
}

const unreachable = math.MaxInt / 4

// spread returns a node for each item. The loads are as even as the allowed nodes permit, and no other such
// assignment moves fewer items.
//
// It is a minimum-cost flow. Where an address cannot go straight to an idle node, it takes the place of
// one that can. Always taking the cheapest such chain keeps the number of moves least for the present loads.
func spread(items []item, nodes int) []int {
	at, load := make([]int, len(items)), make([]int, nodes)
	for i, it := range items {
		at[i] = it.holder
		if !slices.Contains(it.allowed, it.holder) {
			at[i] = it.allowed[0]
		}
		load[at[i]]++
	}
	for {
		hops := cheapestHops(items, at, nodes)
		// A gap of 1 is no unevenness, but swapping the two loads may save a move.
		from, to, gap, cost := -1, -1, 1, 0
		for u := range nodes {
			for v, h := range hops[u] {
				if g := load[u] - load[v]; h.cost < unreachable && (g > gap || g == gap && h.cost < cost) {
					from, to, gap, cost = u, v, g, h.cost
				}
			}
		}
		if from < 0 {
			return at
		}
		load[from]--
		load[to]++
		for u := from; u != to; u = hops[u][to].via {
			at[hops[u][to].item] = hops[u][to].via
		}
	}
}

// cheapestHops is Floyd and Warshall's algorithm, over the single moves that the items allow.
func cheapestHops(items []item, at []int, nodes int) [][]hop {
	hops := make([][]hop, nodes)
	for u := range hops {
		hops[u] = slices.Repeat([]hop{{cost: unreachable}}, nodes)
		hops[u][u].cost = 0
	}
	for i, it := range items {
		for _, v := range it.allowed {
			if cost := it.movesAt(v) - it.movesAt(at[i]); cost < hops[at[i]][v].cost {
				hops[at[i]][v] = hop{cost, i, v}
			}
		}
	}
	for k := range nodes {
		for u := range nodes {
			first := hops[u][k]
			for v := 0; v < nodes && first.cost < unreachable; v++ {
				if rest := hops[k][v].cost; rest < unreachable && first.cost+rest < hops[u][v].cost {
					hops[u][v] = hop{first.cost + rest, first.item, first.via}
				}
			}
		}
	}
	return hops
}

func (it item) movesAt(node int) int {
	if node == it.holder {
		return 0
	}
	return 1
}
