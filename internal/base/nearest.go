package base

import (
	"fmt"
	"strings"
)

// Suggest returns a fix that offers the nearest candidate with prefix before it, or otherwise if none is near.
func Suggest(prefix, word string, candidates []string, otherwise string) string {
	if meant, ok := Nearest(word, candidates); ok {
		return fmt.Sprintf("did you mean %q?", prefix+meant)
	}
	return otherwise
}

// Nearest returns the candidate that word is most likely a misspelling of.
func Nearest(word string, candidates []string) (string, bool) {
	fold := strings.NewReplacer("-", "", "_", "", " ", "")
	word = strings.ToLower(fold.Replace(word))
	best, bestDistance := "", min(3, len(word)/3)+1
	for _, candidate := range candidates {
		folded := strings.ToLower(fold.Replace(candidate))
		if max(len(word)-len(folded), len(folded)-len(word)) >= bestDistance {
			continue
		}
		if d := editDistance(word, folded); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best, best != ""
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
