package election

// ring is the set of VIPs that one node holds, to be asked for in rotation. A
// VIP is in one ring at most.
type ring struct {
	vips   []*vip
	cursor int
}

func (r *ring) add(v *vip) {
	v.ringSlot = len(r.vips)
	r.vips = append(r.vips, v)
}

func (r *ring) remove(v *vip) {
	last := len(r.vips) - 1
	moved := r.vips[last]
	r.vips[v.ringSlot], moved.ringSlot = moved, v.ringSlot
	r.vips[last] = nil
	r.vips = r.vips[:last]
}

// next returns the next VIP in rotation, or nil if there is none.
func (r *ring) next() *vip {
	if len(r.vips) == 0 {
		return nil
	}
	r.cursor = (r.cursor + 1) % len(r.vips)
	return r.vips[r.cursor]
}
