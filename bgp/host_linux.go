package bgp

import (
	"maps"
	"net/netip"
	"path"
	"slices"
	"time"

	"purelb/announcer"
	"purelb/crds/bgpv1"
)

// imports is what the interfaces listed for import have given.
type imports struct {
	interfaces []bgpv1.InterfaceStatus
	// foreign holds the addresses that are not ours, with their interfaces.
	foreign map[netip.Prefix]string
	// ours tells, by interface, whether our own addresses on it are advertised.
	ours map[string]bool
}

// readHost reads the node's links, and imports their addresses.
func (l *loop) readHost() (err error) {
	if l.host == nil {
		l.host, err = announcer.Open()
		if err != nil {
			return err
		}
	}
	start, oldLinks := time.Now(), l.links
	links, err := l.host.Read()
	if err != nil {
		return err
	}
	l.links = links
	l.rereadAt = time.Now().Add(min(max(50*time.Since(start), 50*time.Millisecond), time.Second))
	l.hostStale = false
	old := l.imports
	l.imports = l.readImports()
	// Reading the routes for a report costs more with each of them, so an idle node must not.
	if !maps.Equal(old.foreign, l.imports.foreign) || !slices.Equal(old.interfaces, l.imports.interfaces) {
		l.report.stale = true
	}
	for name := range old.ours {
		if interfaceStatus(name, oldLinks.Named(name)) != interfaceStatus(name, l.links.Named(name)) {
			l.report.stale = true
		}
	}
	for p := range l.imports.foreign {
		l.table.add(Route{Prefix: p.Masked()})
	}
	for p := range old.foreign {
		l.table.remove(Route{Prefix: p.Masked()})
	}
	for _, a := range l.own {
		if was, is := old.ours[a.Interface], l.importsOurs(a.Interface); is && !was {
			l.table.add(a.Routes...)
		} else if was && !is {
			l.table.remove(a.Routes...)
		}
	}
	return nil
}

func (l *loop) readImports() imports {
	in := imports{foreign: map[netip.Prefix]string{}, ours: map[string]bool{}}
	var followed []int
	for _, link := range l.links {
		if !matchesAny(l.config.Import, link.Name) {
			continue
		}
		followed = append(followed, link.Index)
		in.interfaces = append(in.interfaces, interfaceStatus(link.Name, &link))
		for _, a := range link.Addresses {
			if ip := a.Prefix.Addr(); ip.IsGlobalUnicast() && !a.Failed && !a.Ours && l.own[ip] == nil {
				in.foreign[a.Prefix] = link.Name
			}
		}
	}
	l.host.Follow(followed...)
	for _, glob := range l.config.Import {
		if !slices.ContainsFunc(l.links, func(link announcer.Link) bool { return matchesAny([]string{glob}, link.Name) }) {
			in.interfaces = append(in.interfaces, interfaceStatus(glob, nil))
		}
	}
	return in
}

// importsOurs reports whether our addresses on an interface are advertised. The
// answer holds until the next readHost, so that the table's counts stay right.
func (l *loop) importsOurs(name string) bool {
	yes, known := l.imports.ours[name]
	if !known && l.imports.ours != nil && l.config != nil {
		yes = l.config.ImportRemote || matchesAny(l.config.Import, name)
		l.imports.ours[name] = yes
	}
	return yes
}

func (l *loop) setOwn(addr netip.Addr, a *Announcement) {
	if a != nil && l.importsOurs(a.Interface) {
		l.table.add(a.Routes...)
	}
	if old := l.own[addr]; old != nil && l.imports.ours[old.Interface] {
		l.table.remove(old.Routes...)
	}
	l.own[addr] = a
	if a == nil {
		delete(l.own, addr)
	}
	l.report.stale = true
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		ok, _ := path.Match(glob, name) // Globs are checked when they are read.
		return ok
	})
}

func interfaceStatus(name string, link *announcer.Link) bgpv1.InterfaceStatus {
	s := bgpv1.InterfaceStatus{Name: name, Exists: link != nil, OperState: "down"}
	// The bridge that stands in for a dummy link has no ports, and so no carrier.
	if link != nil && (link.Carrier || link.Created) {
		s.OperState = "up"
	}
	return s
}
