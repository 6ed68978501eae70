package confine

import (
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data: https://man7.org/linux/man-pages/man2/seccomp.2.html.
const (
	numberOffset       = 0
	architectureOffset = 4
	argumentsOffset    = 16
)

// x32Calls is where the numbers of amd64's 32-bit calls begin.
const x32Calls = 0x40000000

func filterProgram(calls map[uint32]watched) []bpf.Instruction {
	var (
		pass    = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
		notify  = bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}
		unknown = bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	)
	// A 32-bit program numbers its calls differently, and could not be followed.
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: architectureOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: architecture, SkipTrue: 1},
		unknown,
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: x32Calls, SkipTrue: 1},
		unknown,
	}
	when := func(number uint32, then ...bpf.Instruction) {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: number, SkipFalse: uint8(len(then))})
		program = append(program, then...)
	}
	for _, number := range hiddenCalls {
		when(number, unknown)
	}
	for number, w := range calls {
		if w.only == nil {
			when(number, notify)
			continue
		}
		when(number,
			bpf.LoadAbsolute{Off: uint32(argumentsOffset + 8*w.only.argument), Size: 4},
			bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: w.only.bits, SkipFalse: 1},
			notify,
			pass)
	}
	return append(program, pass)
}

// installFilter filters the calling thread, and returns the descriptor on which its watched calls wait for an answer.
func installFilter(calls map[uint32]watched) (listener int, err error) {
	raw, err := bpf.Assemble(filterProgram(calls))
	if err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	install := func(flags uintptr) (uintptr, unix.Errno) {
		// Without SPEC_ALLOW, older kernels would slow the process down with mitigations that it did not have before.
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		return fd, errno
	}
	// Since Linux 5.19, a signal need not interrupt a call that the monitor is looking at.
	fd, errno := install(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL {
		fd, errno = install(0)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}
