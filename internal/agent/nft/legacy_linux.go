package nft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// hasLegacyChain reports whether legacy iptables' nat table has a chain with this in its name.
func (f family) hasLegacyChain(name string) bool {
	return bytes.Contains(legacyNATRules(f), []byte(name))
}

// hasLegacyNAT reports whether legacy iptables has a nat table, by the files under root. Only the user root may read
// the list of tables, so for any other user the table's kernel module stands for the table.
func (f family) hasLegacyNAT(root fs.FS) bool {
	names, module := "ip_tables_names", "iptable_nat"
	if f.is6() {
		names, module = "ip6_tables_names", "ip6table_nat"
	}
	tables, err := fs.ReadFile(root, "proc/net/"+names)
	if errors.Is(err, fs.ErrPermission) {
		_, err = fs.Stat(root, "sys/module/"+module)
		return err == nil
	}
	return slices.Contains(strings.Fields(string(tables)), "nat")
}

// legacyNATRules returns legacy iptables' nat table in the kernel's own form, in which the names of chains are
// plain text. It returns nil if there is none.
func legacyNATRules(f family) []byte {
	if !f.hasLegacyNAT(os.DirFS("/")) {
		return nil // Asking for a table that does not exist would create it.
	}
	domain, level := unix.AF_INET, unix.SOL_IP
	if f.is6() {
		domain, level = unix.AF_INET6, unix.SOL_IPV6
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	get := func(option uintptr, request []byte) bool {
		copy(request, "nat")
		length := uint32(len(request))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), option,
			uintptr(unsafe.Pointer(&request[0])), uintptr(unsafe.Pointer(&length)), 0)
		return errno == 0
	}
	// These are IPT_SO_GET_INFO with struct ipt_getinfo, which ends with the table's size, and
	// IPT_SO_GET_ENTRIES with struct ipt_get_entries, in which the size follows the table's name.
	const getInfo, infoLength, getEntries, nameLength, entriesHeader = 64, 84, 65, 32, 40
	info := make([]byte, infoLength)
	if !get(getInfo, info) {
		return nil
	}
	size := info[infoLength-4:]
	entries := make([]byte, entriesHeader+binary.NativeEndian.Uint32(size))
	copy(entries[nameLength:], size)
	if !get(getEntries, entries) {
		return nil
	}
	return entries
}
