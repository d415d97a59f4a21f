package cleanup

import (
	"fmt"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// kernelKeepsMarksTrue reports whether an address bears our mark exactly while we were the last to write it, as
// it does from Linux 6.4. The state file must then not be asked: it also lists what another program has taken over.
func kernelKeepsMarksTrue() bool {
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
