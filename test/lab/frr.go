//go:build linux

package lab

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// FRR is zebra, bfdd and bgpd on the router. Name all three in Main.
type FRR struct {
	host    *Host
	daemons []*Process
}

// StartFRR starts FRR on the router, with the configurations of two of its daemons.
func (l *Lab) StartFRR(t T, bgpd, bfdd string) *FRR {
	t.Helper()
	f := &FRR{host: l.Router}
	// FRR needs its user in the group frrvty, which a machine may lack. Only the router's programs see this file.
	f.host.Run(t, "mount", "--bind", l.WriteFile(t, "group", "root:x:0:\nfrrvty:x:0:root\n"), "/etc/group")
	start := func(name, config string, more ...string) {
		f.daemons = append(f.daemons, f.host.Start(t, append([]string{
			name, "-u", "root", "-g", "root", "-f", l.WriteFile(t, name+".conf", config), "-i", "/run/" + name + ".pid",
			"-z", "/run/zserv.api", "--vty_socket", "/run", "-P", "0", "--log", "stdout",
		}, more...)...))
		Eventually(t, name+" answers", func() error {
			_, err := f.Ask(name, "show version")
			return err
		})
	}
	start("zebra", "")
	Eventually(t, "zebra listens", func() error {
		_, err := os.Stat(filepath.Join(f.host.RunDir, "zserv.api"))
		return err
	})
	start("bfdd", bfdd, "--bfdctl", "/run/bfdd.sock")
	start("bgpd", bgpd)
	return f
}

// Stop ends the daemons, which takes their routes out of the kernel.
func (f *FRR) Stop(t T) {
	for _, p := range slices.Backward(f.daemons) {
		p.Stop(t)
	}
}

// Ask runs a command on a daemon's own socket, whose replies end with three zeros and a status.
func (f *FRR) Ask(daemon, command string) (string, error) {
	conn, err := net.Dial("unix", filepath.Join(f.host.RunDir, daemon+".vty"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, command+"\x00"); err != nil {
		return "", err
	}
	var reply []byte
	for buf := make([]byte, 4096); !strings.Contains(string(reply), "\x00\x00\x00"); {
		n, err := conn.Read(buf)
		if err != nil {
			return "", err
		}
		reply = append(reply, buf[:n]...)
	}
	return string(reply), nil
}
