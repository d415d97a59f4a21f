// Package cleanup removes what agents have left on a node.
package cleanup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"purelb/announcer"
	"purelb/bgp"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/state"
	"purelb/internal/base/privatefile"
)

var errAgentRuns = fmt.Errorf("%w, and would put everything back: first stop it (systemctl stop purelb, or delete the DaemonSet)", state.ErrLocked)

// Run removes all that agents have put on this node, and nothing else, and
// says what it removed. It needs no API server, and refuses while an agent runs.
func Run(out io.Writer, stateDir, node string) error {
	if err := announcer.CheckCapabilities(); err != nil {
		return err
	}
	if state.IsLocked(state.StandInPath(stateDir)) { // The static pod takes the node's lock only some time after the node's agent has gone.
		return errors.New("purelb is running on this node for the API server's address: first remove its static pod, or systemctl stop purelb")
	}
	release, err := state.TryClaimNode()
	if errors.Is(err, state.ErrLocked) {
		return errAgentRuns
	}
	defer release()
	path := state.Path(stateDir, node)
	if _, err := os.Stat(state.LockPath(stateDir)); err == nil {
		lock, err := state.Lock(stateDir)
		if errors.Is(err, state.ErrLocked) {
			return errAgentRuns
		} else if err != nil {
			return err
		}
		defer lock.Close()
	}
	saved, err := state.Read(path, node)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(out, "warning: ignoring %s: %v\n", path, err)
	}
	host, err := announcer.Open()
	if err != nil {
		return err
	}
	defer host.Close()

	c := &cleaner{out: out}
	if !kernelMarksLastWriter() {
		saved.Local.Reclaim(host)
		if links, err := host.Read(); err == nil {
			saved.Remote.Reclaim(host, links)
		}
	}
	if len(saved.Exported) > 0 {
		c.record(fmt.Sprintf("%d routes learned by BGP", len(saved.Exported)), bgp.RemoveKernelRoutes(saved.Exported))
	}
	c.replyRoutes()
	pureLBRuns := runsHere("lbnodeagent")
	if pureLBRuns {
		fmt.Fprintln(out, "kept all addresses and interfaces, since PureLB's lbnodeagent runs here and may be using them")
	} else {
		c.links(host, saved)
	}
	if removed, err := nft.Remove(); removed || err != nil {
		c.record("nftables table inet purelb", err)
	}
	if len(c.errs) == 0 && !pureLBRuns { // Otherwise the next cleanup needs the state file.
		c.files(append(privatefile.Drafts(path), path, state.StalePath(path), state.LockPath(stateDir), state.AgentMarkPath(stateDir), state.StandInPath(stateDir))...)
		others, _ := filepath.Glob(filepath.Join(stateDir, "*.json"))
		for _, other := range others {
			fmt.Fprintf(out, "kept %s, which is not named for %s; if it is this node's, give --node-name\n", other, node)
		}
	}
	if c.removed == 0 && len(c.errs) == 0 {
		fmt.Fprintln(out, "nothing to remove")
	}
	return errors.Join(c.errs...)
}

// cleaner goes on after a failure, so that one run removes all that it can.
type cleaner struct {
	out     io.Writer
	removed int
	errs    []error
}

// record notes the outcome of removing one thing.
func (c *cleaner) record(what string, err error) {
	if err != nil {
		c.errs = append(c.errs, err)
		return
	}
	c.removed++
	fmt.Fprintln(c.out, "removed", what)
}

func (c *cleaner) replyRoutes() {
	replies, err := announcer.OpenReplies()
	if err != nil {
		c.errs = append(c.errs, err)
		return
	}
	defer replies.Close()
	if removed, err := replies.Sync(nil, nil); removed || err != nil {
		c.record("the routes and rules for replies", err)
	}
}

func (c *cleaner) links(host *announcer.Host, saved state.Record) {
	hadLifetimes := saved.Local.Settings != nil && saved.Local.Settings.Address.Valid > 0
	links, err := host.Read()
	if err != nil {
		c.errs = append(c.errs, err)
	}
	for _, l := range links {
		for _, a := range l.Addresses {
			switch {
			case !a.Ours:
			case hadLifetimes && a.Expires.IsZero() && slices.Contains(saved.Local.Held[l.Index], a.Prefix.Addr()):
				fmt.Fprintf(c.out, "kept address %s on %s, as another program has made it permanent\n", a.Prefix, l.Name)
			default:
				c.record(fmt.Sprintf("address %s from %s", a.Prefix, l.Name), host.Remove(l.Index, a.Prefix.Addr()))
			}
		}
		if !l.Created {
			continue
		}
		if gone, err := host.RemoveDummy(l.Name); gone || err != nil {
			c.record("interface "+l.Name, err)
		} else {
			fmt.Fprintf(c.out, "kept interface %s, as another program has an address on it\n", l.Name)
		}
	}
}

func (c *cleaner) files(paths ...string) {
	for _, path := range paths {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			c.record("file "+path, err)
		}
	}
}

// kernelMarksLastWriter reports whether an address bears our mark exactly while we were the last to write it, as
// it does from Linux 6.4. The state file must then not be asked: it also lists what another program has taken over.
func kernelMarksLastWriter() bool {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor) // What does not parse counts as old.
	}
	return major > 6 || major == 6 && minor >= 4
}

// runsHere reports whether a program of that name runs in this network namespace.
func runsHere(program string) bool {
	own, _ := os.Readlink("/proc/self/ns/net")
	processes, _ := procfs.AllProcs() // Without /proc, the marks on the addresses are all that we know.
	for _, p := range processes {
		name, _ := p.Comm()
		if name != program {
			continue
		}
		if namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", p.PID)); namespace == own {
			return true
		}
	}
	return false
}
