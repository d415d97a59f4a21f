//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"purelb/test/lab"
)

func init() { register(scenario{name: "footprint/validate", run: validateMemory}) }

// validateMemory checks a legal file near the size limit, in the two shapes that cost the most.
func validateMemory(b *bench) {
	const (
		group = "%[1]sapiVersion: purelb.io/v2\n%[2]skind: ServiceGroup\n%[2]smetadata: {name: g%[3]d, namespace: purelb-system}\n" +
			"%[2]sspec:\n%[2]s  local:\n%[2]s    v6pools:\n"
		addresses = "%[1]s    - subnet: 2001:db8:%[2]x::/64\n%[1]s      pool: 2001:db8:%[2]x::%[3]x\n"
	)
	dir, err := os.MkdirTemp("", "validate")
	lab.Must(b, err)
	defer func() { _ = os.RemoveAll(dir) }()
	for _, shape := range []struct {
		name, head, start, indent string
		ranges                    int
	}{
		{"many small documents", "", "---\n", "", 1},
		{"one List", "apiVersion: v1\nkind: List\nitems:\n", "- ", "  ", 50},
	} {
		text := []byte(shape.head)
		for i := 0; len(text) < b.size(7_800_000, 10_000); i++ {
			text = fmt.Appendf(text, group, shape.start, shape.indent, i)
			for j := range shape.ranges {
				text = fmt.Appendf(text, addresses, shape.indent, i, j+1)
			}
		}
		path := filepath.Join(dir, "pools.yaml")
		lab.Must(b, os.WriteFile(path, text, 0o600))
		validate := exec.Command(os.Getenv("LAB_PURELB"), "validate", "-f", path)
		lab.Must(b, validate.Run())
		peak := float64(validate.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024
		b.report("Memory of validate over the file's size, "+shape.name, figure{peak / float64(len(text)), "times"}, atMost(30))
	}
}
