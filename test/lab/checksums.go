//go:build linux

package lab

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ComputeChecksums makes the port send packets with their checksums, as a real network card does. Otherwise a veth
// leaves them out and the receiver checks none, so a rule that spoils a checksum would go unnoticed.
func (p *Port) ComputeChecksums(t T) {
	t.Helper()
	Must(t, p.host.Do(func() error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		request := struct { // struct ifreq, which points to a struct ethtool_value
			name [unix.IFNAMSIZ]byte
			data *[2]uint32
			_    [16]byte
		}{data: &[2]uint32{unix.ETHTOOL_STXCSUM, 0}}
		copy(request.name[:], p.Interface)
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
			return errno
		}
		return nil
	}))
}
