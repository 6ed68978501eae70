package confine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is a system call that waits for the monitor. It is struct seccomp_notif: https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html.
type call struct {
	id        uint64
	thread    uint32
	_         uint32
	number    uint32
	_         uint32
	_         uint64
	arguments [6]uint64
}

// answer is struct seccomp_notif_resp.
type answer struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// verdict is the monitor's decision. The zero value lets the call go on.
type verdict struct {
	errno unix.Errno
	// refused is what the process was kept from doing. It is empty if the call would have failed anyway.
	refused string
}

func refuse(format, subject string) verdict {
	return verdict{errno: unix.EACCES, refused: fmt.Sprintf(format, subject)}
}

// monitor answers the watched calls of a process and its descendants.
type monitor struct {
	calls    map[uint32]watched
	policy   Policy
	observer Observer
	listener int
	// bound has the names of the Unix sockets that they have bound.
	bound sync.Map
}

// serve returns when the last of the processes has ended.
func (m *monitor) serve() {
	var answering sync.WaitGroup
	defer unix.Close(m.listener)
	defer answering.Wait()
	for {
		ready := []unix.PollFd{{Fd: int32(m.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil && !errors.Is(err, unix.EINTR) || ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var c call
		// Receiving fails if the caller has been interrupted meanwhile.
		if ready[0].Revents&unix.POLLIN != 0 && m.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c)) {
			answering.Go(func() { m.answer(c) })
		}
	}
}

func (m *monitor) control(request uintptr, argument unsafe.Pointer) bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(m.listener), request, uintptr(argument))
	return errno == 0
}

func (m *monitor) answer(c call) {
	v := m.decide(c)
	if v.refused != "" && m.observer.Refused != nil {
		m.observer.Refused(v.refused)
	}
	a := answer{id: c.id, errno: -int32(v.errno)}
	if v.errno == 0 {
		a.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	for !m.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a)) {
		// A signal to this process can interrupt the answer. The caller is no longer waiting if its id is not valid.
		if !m.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) {
			return
		}
	}
}

func (m *monitor) decide(c call) verdict {
	w := m.calls[c.number]
	if w.check != nil {
		return w.check(m, c)
	}
	for _, file := range w.files {
		if v := m.checkFile(c, file); v.errno != 0 {
			return v
		}
	}
	return verdict{}
}

// proc is a path in the caller's folder of /proc.
func (c call) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", c.thread, name) }

// read returns up to size bytes of the caller's memory, and fewer where that ends.
func (c call) read(address uint64, size int) ([]byte, error) {
	memory, err := os.Open(c.proc("mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	data := make([]byte, size)
	n, err := memory.ReadAt(data, int64(address))
	if n == 0 && size > 0 {
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	return data[:n], nil
}
