package nft

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
)

// keysPerWrite keeps a message under netlink's limit of 64 KiB for one attribute.
const keysPerWrite = 500

// element is what a set holds for one key. It is never changed, so keys may share one.
type element struct {
	// value is empty unless the set is a map.
	value string
	// expires is when the kernel removes the element by itself; zero for never.
	expires time.Time
}

// plain is the element of every key that has no value and no expiry.
var plain = &element{}

// set is what one of the kernel's sets should hold. A change costs the same however many elements there are.
type set struct {
	*nftables.Set
	wanted map[string]*element
	// unwritten has the keys that changed since the last write, each with what the kernel was given before, or nil.
	unwritten map[string]*element
	// adopted has the keys that the last process left, and that this one has not asked for yet.
	adopted map[string]bool
}

func (s *set) put(key string, e *element) {
	delete(s.adopted, key)
	if old := s.wanted[key]; old == nil || *old != *e {
		s.noteChange(key)
	}
	s.wanted[key] = e
}

func (s *set) remove(key string) {
	delete(s.adopted, key)
	if _, ok := s.wanted[key]; ok {
		s.noteChange(key)
		delete(s.wanted, key)
	}
}

// replace makes elements the set's whole contents.
func (s *set) replace(elements map[string]*element) {
	for key := range s.wanted {
		if _, ok := elements[key]; !ok {
			s.remove(key)
		}
	}
	for key, e := range elements {
		s.put(key, e)
	}
}

// setPorts replaces one address's ports in a portSet.
func (s *set) setPorts(addr netip.Addr, before, after []Port) {
	open := map[string]bool{}
	for _, port := range after {
		key := portKey(addr, port)
		open[key] = true
		s.put(key, plain)
	}
	for _, port := range before {
		if key := portKey(addr, port); !open[key] {
			s.remove(key)
		}
	}
}

func (s *set) noteChange(key string) {
	if _, noted := s.unwritten[key]; !noted {
		s.unwritten[key] = s.wanted[key]
	}
}

func (s *set) forgetChanges() {
	if len(s.unwritten) > 0 {
		s.unwritten = map[string]*element{} // A cleared map would stay as slow to walk as at its largest.
	}
}

// adopt takes over what the kernel's set holds. A set that cannot be read counts as empty.
func (s *set) adopt(conn *nftables.Conn, now time.Time) {
	present, _ := conn.GetSetElements(s.Set)
	for _, p := range present {
		e := &element{value: string(p.Val)}
		if p.Timeout > 0 {
			e.expires = now.Add(p.Expires)
		}
		if len(p.Key) == int(s.KeyType.Bytes) {
			s.wanted[string(p.Key)], s.adopted[string(p.Key)] = e, true
		}
	}
}

// dropAdopted removes what the last process left and this one does not want.
func (s *set) dropAdopted() {
	for key := range s.adopted {
		s.remove(key)
	}
	s.adopted = nil // An emptied map would keep its memory.
}

// compare reads the kernel's set, so that the next write makes up for every difference.
func (s *set) compare(conn *nftables.Conn) error {
	present, err := conn.GetSetElements(s.Set)
	if err != nil {
		return fmt.Errorf("reading the set %s: %w", s.Name, err)
	}
	s.unwritten = make(map[string]*element, len(s.wanted))
	for key := range s.wanted {
		s.unwritten[key] = nil
	}
	for _, p := range present {
		key, found := string(p.Key), &element{value: string(p.Val)}
		s.unwritten[key] = found
		if e, ok := s.wanted[key]; ok && *e == *found && p.Timeout == 0 {
			delete(s.unwritten, key)
		}
	}
	return nil
}

// write sends the changes. An element that changes is removed and added in one transaction, so it is never missing.
func (s *set) write(conn *nftables.Conn, now time.Time) error {
	if len(s.unwritten) == 0 {
		return nil
	}
	unwritten := s.unwritten
	s.forgetChanges()
	for keys := range slices.Chunk(slices.Collect(maps.Keys(unwritten)), keysPerWrite) {
		var before, beforeKeys, after []nftables.SetElement
		for _, key := range keys {
			if old := unwritten[key]; old != nil {
				before = append(before, nftables.SetElement{Key: []byte(key), Val: []byte(old.value)})
				beforeKeys = append(beforeKeys, nftables.SetElement{Key: []byte(key)})
			}
			switch e := s.wanted[key]; {
			case e == nil:
			case e.expires.IsZero():
				after = append(after, nftables.SetElement{Key: []byte(key), Val: []byte(e.value)})
			case e.expires.Sub(now) >= time.Millisecond:
				after = append(after, nftables.SetElement{Key: []byte(key), Val: []byte(e.value), Timeout: e.expires.Sub(now)})
			}
		}
		var err error
		if len(before) > 0 && s.HasTimeout {
			err = conn.SetAddElements(s.Set, before) // Removing an element that has expired would fail.
		}
		if len(before) > 0 {
			err = errors.Join(err, conn.SetDeleteElements(s.Set, beforeKeys))
		}
		if len(after) > 0 {
			err = errors.Join(err, conn.SetAddElements(s.Set, after))
		}
		err = errors.Join(err, conn.Flush())
		if err != nil {
			return fmt.Errorf("writing the set %s: %w", s.Name, err)
		}
	}
	return nil
}
