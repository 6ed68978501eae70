package confine

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_AARCH64

var architectureCalls = map[uint32]watched{unix.SYS_RENAMEAT: on(at(changesLink, 0), at(replaces, 2))}
