// Package supervise runs a command under a parent that adopts every process that the command leaves behind.
// That parent, the supervisor, ends them all when it is told to, or when the program that started it dies.
package supervise

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/procs"
	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/plumbing/confine"
)

// Command is what to run.
type Command struct {
	// Args begins with the program's path.
	Args, Env []string
	// Dir is the caller's directory by default.
	Dir string
	// Output takes standard output and standard error.
	Output *os.File
	// Terminal says that Output is a terminal, which is then also the command's input and its controlling terminal.
	Terminal bool
	// Files become the command's descriptors from 3 on.
	Files []*os.File
	// Policy, if set, confines the command.
	Policy *confine.Policy
	// Sandbox, if set, is all that the command can see.
	Sandbox *sandbox.Layout
	// Listeners is a Unix socket that is sent a listening socket for each of the sandbox's addresses.
	Listeners *os.File
}

// job is the part of a Command that is sent to the supervisor.
type job struct {
	Args, Env []string
	Terminal  bool
	Files     int
	Policy    *confine.Policy
	Sandbox   *sandbox.Layout
}

// message is what the supervisor says. One field is set.
type message struct {
	Started *started
	Ended   *ended
	// Refused is something that the Policy has kept a process from doing.
	Refused string
}

// started is the supervisor's first message.
type started struct {
	Pid   int
	Error string
}

// ended tells of the command's end.
type ended struct {
	Status syscall.WaitStatus
	// Alone says that the command left no process behind.
	Alone bool
}

// ExitError is a command's end with anything but status 0.
type ExitError struct{ status syscall.WaitStatus }

func (e ExitError) Error() string {
	if e.status.Signaled() {
		return "signal: " + e.status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", e.status.ExitStatus())
}

// ExitCode is -1 for a command that a signal ended.
func (e ExitError) ExitCode() int { return e.status.ExitStatus() }

// Tree is a running command and its descendants.
type Tree struct {
	supervisor *os.Process
	// lifeline is a pipe to the supervisor. It closes when this process dies, however that happens.
	lifeline *os.File
	err      error
	// exited closes when the command has ended, empty when every descendant has, and reaped when the supervisor has.
	exited, empty, reaped chan struct{}

	mu      sync.Mutex
	refused []string
}

// Start returns once the command runs.
func Start(c Command) (*Tree, error) {
	jobs, lifeline, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("make a pipe to the supervisor: %w", err)
	}
	messages, theirMessages, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a pipe from the supervisor: %w", err), jobs.Close(), lifeline.Close())
	}
	cmd, err := startSupervisor(c, jobs, theirMessages)
	jobs.Close()
	theirMessages.Close()
	if err != nil {
		return nil, errors.Join(err, lifeline.Close(), messages.Close())
	}
	decoder := gob.NewDecoder(messages)
	pid, err := send(job{c.Args, c.Env, c.Terminal, len(c.Files), c.Policy, c.Sandbox}, lifeline, decoder)
	if err != nil {
		lifeline.Close()
		messages.Close()
		_ = cmd.Wait() // The supervisor has said why it failed.
		return nil, err
	}
	t := &Tree{
		supervisor: cmd.Process,
		lifeline:   lifeline,
		exited:     make(chan struct{}),
		empty:      make(chan struct{}),
		reaped:     make(chan struct{}),
	}
	go func() {
		defer close(t.reaped)
		defer messages.Close()
		t.follow(decoder, func() {
			// In a sandbox the id is of another namespace, and the kernel ends every process with the supervisor.
			if err := cmd.Wait(); err != nil && c.Sandbox == nil {
				_ = syscall.Kill(-pid, syscall.SIGKILL)
			}
		})
	}()
	return t, nil
}

func startSupervisor(c Command, jobs, messages *os.File) (*exec.Cmd, error) {
	self, err := executable()
	if err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	// The error for a missing directory would otherwise name this program.
	if _, err := os.Stat(c.Dir); err != nil && c.Dir != "" {
		return nil, fmt.Errorf("enter the working directory: %w", err)
	}
	cmd := &exec.Cmd{Path: self, Args: []string{role}, Env: []string{}, Dir: c.Dir, Stdout: c.Output, Stderr: c.Output}
	cmd.ExtraFiles = append([]*os.File{jobs, messages, c.Listeners}, c.Files...)
	if c.Terminal {
		cmd.Stdin = c.Output
	}
	// In a group of its own, the supervisor leaves Ctrl-C to the judge.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if c.Sandbox != nil {
		if err := c.Sandbox.Unshare(cmd.SysProcAttr); err != nil {
			return nil, err
		}
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	return cmd, nil
}

// send gives the supervisor its job, and returns the command's process id.
func send(j job, lifeline *os.File, messages *gob.Decoder) (int, error) {
	if err := gob.NewEncoder(lifeline).Encode(j); err != nil {
		return 0, fmt.Errorf("send the supervisor its command: %w", err)
	}
	var first message
	if err := messages.Decode(&first); err != nil {
		return 0, fmt.Errorf("wait for the supervisor: %w", err)
	}
	if first.Started.Error != "" {
		return 0, errors.New(first.Started.Error)
	}
	return first.Started.Pid, nil
}

func (t *Tree) follow(messages *gob.Decoder, reap func()) {
	end, told := t.receive(messages)
	if !told {
		t.err = errors.New("the death of its parent process")
	} else if !end.Status.Exited() || end.Status.ExitStatus() != 0 {
		t.err = ExitError{end.Status}
	}
	if end.Alone {
		close(t.empty)
	}
	close(t.exited)
	// Background jobs can still be refused something.
	t.receive(messages)
	reap()
	if !end.Alone {
		close(t.empty)
	}
}

// receive notes refusals until the command or the supervisor has ended.
func (t *Tree) receive(messages *gob.Decoder) (end ended, told bool) {
	for {
		var m message
		if messages.Decode(&m) != nil {
			return ended{}, false
		}
		if m.Ended != nil {
			return *m.Ended, true
		}
		t.noteRefusal(m.Refused)
	}
}

// keptRefusals bounds the list for a command that tries to write a whole tree of files.
const keptRefusals = 20

func (t *Tree) noteRefusal(action string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused = append(slices.DeleteFunc(t.refused, func(earlier string) bool { return earlier == action }), action)
	if len(t.refused) > keptRefusals {
		// Both the first and the last may explain a failure.
		t.refused = slices.Delete(t.refused, keptRefusals/2, keptRefusals/2+1)
	}
}

// Refused lists what the Policy has kept the processes from doing. The latest comes last.
func (t *Tree) Refused() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.refused)
}

// Wait returns when the command has ended. Its background processes live on until Kill.
func (t *Tree) Wait() error {
	<-t.exited
	return t.err
}

// Alive reports whether the command or any of its descendants is still running.
func (t *Tree) Alive() bool {
	select {
	case <-t.empty:
		return false
	default:
		return true
	}
}

// Scripts lists the command lines of the processes that are still running, apart from those that only serve or watch.
func (t *Tree) Scripts() [][]string {
	if !t.Alive() {
		return nil
	}
	return procs.Scripts(t.supervisor.Pid)
}

// Kill ends the command and every descendant, and returns when they are gone.
func (t *Tree) Kill() {
	t.lifeline.Close()
	// The command may have stopped its parent.
	_ = t.supervisor.Signal(syscall.SIGCONT)
	select {
	case <-t.reaped:
	case <-time.After(2 * killLimit):
		_ = t.supervisor.Kill()
		<-t.reaped
	}
}
