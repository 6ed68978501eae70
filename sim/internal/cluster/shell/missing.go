package shell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
)

// This file tells what a real machine may have and this one never had from what is plainly not there.

// Missed is for a file that a command has needed in vain. It reports one that is not modelled, and says whether it has.
func (c *Call) Missed(name string) bool {
	name = c.Shell.Abs(name)
	if !c.Shell.lacks(name) {
		return false
	}
	c.Remark(c.Shell.refuse("the path "+name, true))
	return true
}

func (s Shell) lacks(name string) bool {
	if s.NeverHad == nil {
		return false
	}
	_, err := s.Files.Stat(name)
	return errors.Is(err, fs.ErrNotExist) && s.NeverHad(name)
}

// RemarkPrefix begins each line of Remark.
const RemarkPrefix = "relapse: "

// Remark puts a line of relapse's own on the session's standard error, where a script neither hides it nor takes it for output.
func (c *Call) Remark(sentence string) { fmt.Fprintln(c.remarks, RemarkPrefix+sentence) }

// Incomplete reports that an answer leaves out something that the real machine may have. Unlike Omits, it excuses no failure.
func (c *Call) Incomplete(what string) {
	if s := c.Shell; s.Omitted != nil {
		s.NotModelled = s.Omitted
		c.Remark(s.notModelled(what))
	}
}

// tested is for a file that test has asked about.
func (c *Call) tested(name string) {
	if c.Shell.lacks(name) {
		c.Incomplete("whether " + name + " exists")
	}
}

// listed reports the directories of which a program has shown only the part that the host has.
func (in *invocation) listed() {
	searches := in.DefaultsToHere && (!in.Script || in.has(in.RecursesWith))
	if in.Shell.Partial == nil || !searches || in.name == "ls" && in.has("-d --directory") {
		return
	}
	names := slices.Sorted(maps.Keys(in.scratch.operands))
	if len(names) == 0 {
		names = []string{in.Shell.Dir}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !in.Shell.isDir(name) || !in.Shell.Partial(name) })
	// A pattern can name dozens.
	if len(names) > 2 {
		names = append(names[:2], "others")
	}
	if len(names) > 0 {
		in.Incomplete("the rest of " + strings.Join(names, " and "))
	}
}

// matchIn lists a directory for a pattern. As in bash, one that may not be read has no matches.
func (c *Call) matchIn(dir string) ([]fs.DirEntry, error) {
	entries, err := c.Shell.Files.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	if len(entries) > 0 && c.Shell.Partial != nil && c.Shell.Partial(dir) {
		entries[0] = tellingEntry{entries[0], sync.OnceFunc(func() { c.Incomplete("the rest of " + dir) })}
	}
	return entries, err
}

// tellingEntry says when it is matched. The interpreter also lists each directory that only leads to a pattern, but reads no name there.
type tellingEntry struct {
	fs.DirEntry
	matched func()
}

func (e tellingEntry) Name() string {
	e.matched()
	return e.DirEntry.Name()
}

// missedIn is Missed for the file that an error names, if it names one.
func (c *Call) missedIn(err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(failure, fs.ErrNotExist) {
		c.Missed(failure.Path)
	}
}

// makers are the programs that create their operands.
var makers = strings.Fields("mkdir mktemp touch truncate")

// outputs has the files that the program is to create. It needs only their directories.
func (in *invocation) outputs() (names []string) {
	flags := "-out -keyout -CAserial"
	switch operands := in.fileOperands(); {
	case slices.Contains(makers, in.name), in.name == "install" && in.has("-d --directory"):
		names = operands
	case in.name == "cp" || in.name == "mv" || in.name == "install":
		_, target := in.sourcesAndTarget()
		names = []string{target}
	case in.name == "sort":
		flags = "-o --output"
	case in.name == "tar" && in.has("-c --create"):
		flags = "-f --file"
	}
	for _, a := range in.given(flags) {
		names = append(names, in.value(a))
	}
	for i, name := range names {
		names[i] = in.Shell.Abs(name)
	}
	return names
}

// missedOperands is Missed for a program that has failed.
func (in *invocation) missedOperands(outputs []string) {
	for _, name := range slices.Sorted(maps.Keys(in.scratch.operands)) {
		if slices.Contains(outputs, name) {
			name = path.Dir(name)
		}
		in.Missed(name)
	}
}

// passedOver reports the operands that rm -f has not found, and that a real machine may have.
func (in *invocation) passedOver() {
	if in.name != "rm" || !in.has("-f --force") {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(in.scratch.operands)) {
		in.tested(name)
	}
}

// UnservedError is the refusal of a port on which a real machine would answer. It has been reported already.
type UnservedError struct {
	Sentence string
	Refusal  error
}

func (e UnservedError) Error() string { return e.Refusal.Error() }
func (e UnservedError) Unwrap() error { return e.Refusal }

// DoubtfulConn is a connection on which a real machine would answer otherwise. What says what is not modelled.
type DoubtfulConn struct {
	net.Conn
	What string
}

func (c *Call) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.Shell.dial(ctx, network, address)
	if unserved, ok := errors.AsType[UnservedError](err); ok {
		c.Remark(unserved.Sentence)
		return nil, unserved.Refusal
	}
	if doubtful, ok := conn.(DoubtfulConn); ok {
		c.Incomplete(doubtful.What)
	}
	return conn, err
}

// Tracks reports whether a name's absence is known to be right: it is in a volume, or it is a mounted file that is gone.
func (m *Memory) Tracks(name string) bool {
	if volume, _ := m.volume(name); volume != nil {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.nodes[name] != nil
}
