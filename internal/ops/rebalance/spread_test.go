package rebalance

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// score is less for more even loads, and then for fewer moves.
func score(items []item, at []int, nodes int) []int {
	load, squares, moves := make([]int, nodes), 0, 0
	for i, node := range at {
		squares += 2*load[node] + 1
		load[node]++
		moves += items[i].movesAt(node)
	}
	return []int{squares, moves}
}

func bestScore(items []item, at []int, nodes int) []int {
	if len(at) == len(items) {
		return score(items, at, nodes)
	}
	var scores [][]int
	for _, node := range items[len(at)].allowed {
		scores = append(scores, bestScore(items, append(at, node), nodes))
	}
	return slices.MinFunc(scores, slices.Compare)
}

func TestSpreadIsAsGoodAsTryingEverything(t *testing.T) {
	const nodes = 4
	anyNode := rapid.IntRange(0, nodes-1)
	anyItem := rapid.Custom(func(t *rapid.T) item {
		return item{anyNode.Draw(t, "holder"), rapid.SliceOfNDistinct(anyNode, 1, nodes, rapid.ID).Draw(t, "allowed")}
	})
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOfN(anyItem, 3, 9).Draw(t, "items")
		at := spread(items, nodes)
		if got, want := score(items, at, nodes), bestScore(items, nil, nodes); !slices.Equal(got, want) {
			t.Fatalf("%v scores %v, and the best %v", at, got, want)
		}
		for i := range items {
			if !slices.Contains(items[i].allowed, at[i]) {
				t.Fatalf("item %d may not go to %d", i, at[i])
			}
			items[i].holder = at[i]
		}
		if again := spread(items, nodes); !slices.Equal(again, at) {
			t.Fatalf("a second run changes %v to %v", at, again)
		}
	})
}

func TestSpreadFromOneNode(t *testing.T) {
	for count, want := range map[int][]int{12: {3 * 4 * 4, 8}, 13: {5*5 + 2*4*4, 8}, 600: {3 * 200 * 200, 400}} {
		items := slices.Repeat([]item{{1, []int{0, 1, 2}}}, count)
		if got := score(items, spread(items, 3), 3); !slices.Equal(got, want) {
			t.Errorf("%d addresses score %v, want %v", count, got, want)
		}
	}
}
