package allocator

import (
	"net/netip"
	"slices"
	"sort"

	"purelb/internal/model"
)

// addrSet holds addresses as sorted, maximal runs, so that finding the lowest absent address takes
// one search however many are present.
type addrSet struct{ runs []run }

type run struct{ first, last netip.Addr }

// locate returns the index of the first run that ends at or after addr, and whether it holds addr.
func (s *addrSet) locate(addr netip.Addr) (int, bool) {
	i := sort.Search(len(s.runs), func(i int) bool { return !s.runs[i].last.Less(addr) })
	return i, i < len(s.runs) && !addr.Less(s.runs[i].first)
}

func (s *addrSet) add(addr netip.Addr) {
	i, found := s.locate(addr)
	if found {
		return
	}
	joinsLower := i > 0 && s.runs[i-1].last.Next() == addr
	joinsUpper := i < len(s.runs) && s.runs[i].first.Prev() == addr
	switch {
	case joinsLower && joinsUpper:
		s.runs[i-1].last = s.runs[i].last
		s.runs = slices.Delete(s.runs, i, i+1)
	case joinsLower:
		s.runs[i-1].last = addr
	case joinsUpper:
		s.runs[i].first = addr
	default:
		s.runs = slices.Insert(s.runs, i, run{addr, addr})
	}
}

func (s *addrSet) remove(addr netip.Addr) {
	i, found := s.locate(addr)
	if !found {
		return
	}
	var rest []run
	if r := s.runs[i]; r.first != addr {
		rest = append(rest, run{r.first, addr.Prev()})
	}
	if r := s.runs[i]; r.last != addr {
		rest = append(rest, run{addr.Next(), r.last})
	}
	s.runs = slices.Replace(s.runs, i, i+1, rest...)
}

// firstAbsent returns the lowest absent address from addr on. It is invalid past the family's end.
func (s *addrSet) firstAbsent(addr netip.Addr) netip.Addr {
	if i, found := s.locate(addr); found {
		return s.runs[i].last.Next()
	}
	return addr
}

// count returns how many addresses of r are present.
func (s *addrSet) count(r model.Range) (n int64) {
	i, _ := s.locate(r.First)
	for ; i < len(s.runs) && !r.Last.Less(s.runs[i].first); i++ {
		part := model.Range{First: s.runs[i].first, Last: s.runs[i].last}
		if part.First.Less(r.First) {
			part.First = r.First
		}
		if r.Last.Less(part.Last) {
			part.Last = r.Last
		}
		n += part.Size().Int64()
	}
	return n
}
