package election

// vipList is a list from which a VIP is removed in constant time, since each VIP records its own position.
type vipList struct {
	vips []*vip
	// slot says where in [vip.positions] that record is.
	slot   int
	cursor int
}

// slotInAll is the slot of the machine's list of all VIPs. The holders' lists share slot 0, since a VIP is in at most one.
const slotInAll = 1

func (l *vipList) add(v *vip) {
	v.positions[l.slot] = len(l.vips)
	l.vips = append(l.vips, v)
}

func (l *vipList) remove(v *vip) {
	position, last := v.positions[l.slot], len(l.vips)-1
	moved := l.vips[last]
	l.vips[position], moved.positions[l.slot] = moved, position
	l.vips[last] = nil
	l.vips = l.vips[:last]
}

// next returns the next VIP in rotation, or nil if there is none.
func (l *vipList) next() *vip {
	if len(l.vips) == 0 {
		return nil
	}
	l.cursor = (l.cursor + 1) % len(l.vips)
	return l.vips[l.cursor]
}
