package confine

import (
	"maps"

	"golang.org/x/sys/unix"
)

// none stands for an argument that a system call does not have.
const none = -1

// effect is what a system call does to the file that it names.
type effect int

const (
	// writes creates the file or changes it, through a symbolic link too.
	writes effect = iota
	// creates fails if the file exists.
	creates
	// replaces creates the file or takes its place.
	replaces
	// changes fails if the file is missing.
	changes
	// changesLink does the same, but to a symbolic link itself.
	changesLink
)

// operand says which arguments name a file: the descriptor of a folder or of the file, a path, and the AT_ flags.
type operand struct {
	effect          effect
	fd, path, flags int
}

// condition limits the monitor to the calls that have one of these bits set in an argument.
type condition struct {
	argument int
	bits     uint32
}

// watched is a system call that the monitor decides on. It has either files or a check.
type watched struct {
	only  *condition
	files []operand
	check func(*monitor, call) verdict
}

func byPath(e effect, path int) operand { return operand{e, none, path, none} }
func at(e effect, fd int) operand       { return operand{e, fd, fd + 1, none} }
func on(files ...operand) watched       { return watched{files: files} }

func opening(file operand, flags int) watched {
	return watched{files: []operand{file}, only: &condition{flags, unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC}}
}

var watchedCalls = func() map[uint32]watched {
	openFile := operand{changes, 0, none, none}
	calls := map[uint32]watched{
		unix.SYS_CONNECT:  {check: (*monitor).checkConnect},
		unix.SYS_BIND:     {check: (*monitor).checkBind},
		unix.SYS_SENDTO:   {check: (*monitor).checkSendTo, only: &condition{5, ^uint32(0)}},
		unix.SYS_SENDMSG:  {check: (*monitor).checkSendMessage},
		unix.SYS_SENDMMSG: {check: (*monitor).checkSendMessages},

		unix.SYS_OPENAT:       opening(at(writes, 0), 2),
		unix.SYS_MKDIRAT:      on(at(creates, 0)),
		unix.SYS_MKNODAT:      on(at(creates, 0)),
		unix.SYS_SYMLINKAT:    on(at(creates, 1)),
		unix.SYS_LINKAT:       on(at(changesLink, 0), at(creates, 2)),
		unix.SYS_UNLINKAT:     on(at(changesLink, 0)),
		unix.SYS_RENAMEAT2:    on(at(changesLink, 0), at(replaces, 2)),
		unix.SYS_TRUNCATE:     on(byPath(changes, 0)),
		unix.SYS_FCHMOD:       on(openFile),
		unix.SYS_FCHMODAT:     on(at(changes, 0)),
		unix.SYS_FCHMODAT2:    on(operand{changes, 0, 1, 3}),
		unix.SYS_FCHOWN:       on(openFile),
		unix.SYS_FCHOWNAT:     on(operand{changes, 0, 1, 4}),
		unix.SYS_UTIMENSAT:    on(operand{changes, 0, 1, 3}),
		unix.SYS_SETXATTR:     on(byPath(changes, 0)),
		unix.SYS_LSETXATTR:    on(byPath(changesLink, 0)),
		unix.SYS_FSETXATTR:    on(openFile),
		unix.SYS_REMOVEXATTR:  on(byPath(changes, 0)),
		unix.SYS_LREMOVEXATTR: on(byPath(changesLink, 0)),
		unix.SYS_FREMOVEXATTR: on(openFile),
	}
	maps.Copy(calls, architectureCalls)
	return calls
}()

// hiddenCalls would do the same work unseen. Programs fall back on the others, as they do on an older kernel.
var hiddenCalls = []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_OPENAT2, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT}
