package confine

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

var architectureCalls = map[uint32]watched{
	unix.SYS_OPEN:      opening(byPath(writes, 0), 1),
	unix.SYS_CREAT:     on(byPath(writes, 0)),
	unix.SYS_MKDIR:     on(byPath(creates, 0)),
	unix.SYS_MKNOD:     on(byPath(creates, 0)),
	unix.SYS_SYMLINK:   on(byPath(creates, 1)),
	unix.SYS_LINK:      on(byPath(changesLink, 0), byPath(creates, 1)),
	unix.SYS_UNLINK:    on(byPath(changesLink, 0)),
	unix.SYS_RMDIR:     on(byPath(changesLink, 0)),
	unix.SYS_RENAME:    on(byPath(changesLink, 0), byPath(replaces, 1)),
	unix.SYS_RENAMEAT:  on(at(changesLink, 0), at(replaces, 2)),
	unix.SYS_CHMOD:     on(byPath(changes, 0)),
	unix.SYS_CHOWN:     on(byPath(changes, 0)),
	unix.SYS_LCHOWN:    on(byPath(changesLink, 0)),
	unix.SYS_UTIME:     on(byPath(changes, 0)),
	unix.SYS_UTIMES:    on(byPath(changes, 0)),
	unix.SYS_FUTIMESAT: on(at(changes, 0)),
}
