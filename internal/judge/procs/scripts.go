package procs

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
)

// process is a running program with those that it has started.
type process struct {
	args []string
	// listens is true for a server, such as a forwarded port, an SSH master connection or an agent.
	listens  bool
	children []process
}

// Scripts lists the command lines of an ancestor's children that are not finished, and may yet change something.
// It leaves out those that only serve or watch, since they never finish.
func Scripts(ancestor int) (commands [][]string) {
	children := childrenOf(ancestor)
	var describe func(pid int) process
	describe = func(pid int) process {
		p := inspect(pid)
		for _, child := range children[pid] {
			p.children = append(p.children, describe(child))
		}
		return p
	}
	for _, pid := range children[ancestor] {
		if p := describe(pid); !p.isPassive() {
			commands = append(commands, p.args)
		}
	}
	return commands
}

// isPassive reports whether a process does nothing more unless somebody asks it to.
func (p process) isPassive() bool {
	if len(p.children) == 0 {
		return p.isEndless() || len(p.args) == 0 || slices.Contains(filters, path.Base(p.args[0]))
	}
	return p.isEndless()
}

// filters only wait, or pass on what they read. A script that runs one is judged by itself.
var filters = []string{"sleep", "cat", "tee", "grep", "sed", "awk", "jq", "ts"}

// isEndless reports whether a process serves or follows something, or only waits for one that does.
func (p process) isEndless() bool {
	if p.listens || Follows(p.args) {
		return true
	}
	// A script that sleeps is about to do something else.
	isActive := func(child process) bool {
		return !child.isPassive() || len(child.args) > 0 && path.Base(child.args[0]) == "sleep"
	}
	return slices.ContainsFunc(p.children, process.isEndless) && !slices.ContainsFunc(p.children, isActive)
}

// Follows reports whether a command only prints a log or a list as it grows.
func Follows(args []string) bool {
	has := func(words ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(words, arg) })
	}
	if len(args) == 0 {
		return false
	}
	switch path.Base(args[0]) {
	case "tail", "journalctl":
		return has("-f", "-F", "--follow", "-fu")
	case "kubectl":
		return has("logs") && has("-f", "--follow") || has("get", "events") && has("-w", "--watch", "--watch-only")
	}
	return false
}

// inspect has no arguments for a process that has ended.
func inspect(pid int) process {
	if _, err := procfs.Self(); err != nil {
		return process{args: []string{"process " + strconv.Itoa(pid)}} // macOS has no /proc.
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return process{}
	}
	args, _ := proc.CmdLine() // It may have just ended.
	files, err := proc.FileDescriptorTargets()
	// Only a program that guards keys, such as ssh-agent, hides its files from its own user.
	hidden := errors.Is(err, fs.ErrPermission)
	listens := slices.ContainsFunc(listeningSockets(pid), func(socket string) bool { return slices.Contains(files, socket) })
	return process{args: args, listens: listens || hidden}
}

// listeningSockets are those of a process's network namespace, named as its open files are. A table that cannot be read has none.
func listeningSockets(pid int) (sockets []string) {
	const tcpListen, unixListen = 10, 1 << 16
	add := func(inode uint64) { sockets = append(sockets, "socket:["+strconv.FormatUint(inode, 10)+"]") }
	tables, err := procfs.NewFS("/proc/" + strconv.Itoa(pid))
	if err != nil {
		return nil
	}
	v4, _ := tables.NetTCP()  //nolint:staticcheck // Its successor cannot look into another network namespace.
	v6, _ := tables.NetTCP6() //nolint:staticcheck // As above.
	for _, socket := range append(v4, v6...) {
		if socket.St == tcpListen {
			add(socket.Inode)
		}
	}
	if unix, err := tables.NetUNIX(); err == nil {
		for _, socket := range unix.Rows {
			if socket.Flags == unixListen {
				add(socket.Inode)
			}
		}
	}
	return sockets
}
