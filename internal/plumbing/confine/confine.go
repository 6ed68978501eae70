// Package confine starts a process that can change only some files and reach only some servers. It needs neither root nor
// namespaces, so it works on stock Ubuntu and in a default container.
//
// Landlock holds the process to its files. Landlock does not cover a file's mode, owner and times, goes by a server's port and
// not its address, and does not say what it refused. A seccomp filter therefore hands those system calls to a monitor in the
// parent. The monitor reads arguments that the process could change afterwards, so it stops accidents and not attacks.
package confine

import (
	"errors"
	"net/netip"
	"os/exec"
)

// ErrUnavailable says that this system cannot confine a process.
var ErrUnavailable = errors.New("this system cannot confine a process")

// Files are the files and folders that a process can use, with all that is under them. A path that does not exist is left out.
type Files struct {
	// Read, if it is not empty, is all that the process can read and execute besides Write.
	Read  []string
	Write []string
	// Protect cannot be written, although they may lie under a folder of Write. The longest path decides, and Write wins a tie.
	Protect []string
}

// Policy is all that a process and its descendants can do. They can always reach the Unix sockets that they bind themselves.
type Policy struct {
	Files
	// Reach are servers on loopback, and Sockets are Unix sockets or folders of them.
	Reach   []netip.AddrPort
	Sockets []string
	// OwnNetwork allows every address, for a process whose network namespace has no way out.
	OwnNetwork bool
	// AsUser leaves root its rights over files and accounts. Every other capability is always dropped.
	AsUser bool
}

// Observer connects the monitor with whoever starts the process. Both functions are optional, and are called concurrently.
type Observer struct {
	// Processes lists the confined processes, which can reach each other's servers on loopback.
	Processes func() []int
	// Refused is told what a process was kept from doing, such as "connect to 10.0.0.1:443", before the process learns of it.
	Refused func(action string)
}

// StartOffline starts a command that has no capability and can reach no server. Its umask is 022, and its memory and the size
// of its files are limited, so that a mistake such as sorting /dev/zero cannot exhaust the machine.
// The thread that starts it ends at once, so the command must not have a Pdeathsig.
func StartOffline(cmd *exec.Cmd, files Files) error {
	return Policy{Files: files}.Start(Observer{}, func() error { return startLimited(cmd) })
}
