package announcer

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are made for every probe, on sockets that never block. As raw system calls they do not
// wake the runtime's monitor thread, which would cost an idle node more than the probes themselves.

func sendPacket(fd int, payload []byte, to *unix.RawSockaddrLinklayer) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&payload[0])), uintptr(len(payload)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(to)), unix.SizeofSockaddrLinklayer)
	if errno != 0 {
		return errno
	}
	return nil
}

// receivePacket reports false if no packet is waiting.
func receivePacket(fd int, buf []byte, from *unix.RawSockaddrLinklayer) (int, bool) {
	size := uint32(unix.SizeofSockaddrLinklayer)
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)),
		unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(from)), uintptr(unsafe.Pointer(&size)))
	return int(n), errno == 0
}

// setTimer cannot fail for a timer that is open.
func setTimer(fd int, after time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(after.Nanoseconds())}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// droppedPackets returns and clears the socket's count.
func droppedPackets(fd int) int {
	var stats unix.TpacketStats
	size := uint32(unsafe.Sizeof(stats))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_PACKET, unix.PACKET_STATISTICS,
		uintptr(unsafe.Pointer(&stats)), uintptr(unsafe.Pointer(&size)), 0) // A failure leaves it 0.
	return int(stats.Drops)
}
