// Package sandbox gives a process a view of the machine that holds only what is listed. It uses Linux's user, mount,
// process and network namespaces, and so needs no root.
package sandbox

import (
	"net/netip"
	"os"
)

// Access is what a process can do with a path and with all that is under it.
type Access int

// Where two rules have the same path, the later access in this list wins.
const (
	Read Access = iota
	// Hidden shows an empty folder or file in the place of the real one.
	Hidden
	// Private is an empty folder that can be written, and that ends with the sandbox.
	Private
	Write
	// Execute is for a program that can be run, and cannot be read.
	Execute
)

// Rule gives the access to an absolute path. The rule with the longest path decides. A path that does not exist is left out.
type Rule struct {
	Path   string
	Access Access
	// From, if set, is a file or a folder to be read or written in the place of Path, which then need not exist.
	From string
}

// Layout is all that is in a sandbox, apart from its own /proc and a few devices.
type Layout struct {
	Rules []Rule
	// Links are symbolic links to make, with their targets.
	Links map[string]string
	// Dir is the working directory. It is empty unless a rule shows it.
	Dir string
	// Network leaves the process the machine's network. Otherwise it has a loopback interface of its own.
	Network bool
	// Listen are addresses on that interface. Their listeners are handed to the program that started the sandbox.
	Listen []netip.AddrPort
	// Addresses are further addresses of that interface.
	Addresses []netip.Addr
	// Hostname, if set, replaces the machine's.
	Hostname string
}

// marker is a file that every sandbox has, and that no process in it can remove.
const marker = "/.relapse-isolated"

// Inside reports whether this process is in a sandbox.
func Inside() bool {
	_, err := os.Stat(marker)
	return err == nil
}
