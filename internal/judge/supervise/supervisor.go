package supervise

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/procs"
	"github.com/relapse-harness/relapse/internal/plumbing/confine"
)

// role is the name under which any program that links this package is a supervisor.
const role = "relapse-supervisor"

// The supervisor's descriptors.
const (
	jobFD = 3 + iota
	messagesFD
	listenersFD
	firstFileFD
)

// killLimit is how long the supervisor tries to end a process that it may not signal, such as one under sudo.
const killLimit = 5 * time.Second

// The supervisor takes over in init for three reasons. It then works in a user's own test binary. It starts before most
// of Kubernetes' packages have set themselves up. And it has the main thread to itself, whose privileges a child inherits.
func init() {
	if len(os.Args) == 1 && os.Args[0] == role {
		supervise()
		os.Exit(0)
	}
}

func supervise() {
	// Ignoring the signals would pass that on to the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	lifeline := os.NewFile(jobFD, "job")
	// A message can fail only if the judge has died, which the lifeline tells too.
	messages := gob.NewEncoder(os.NewFile(messagesFD, "messages"))
	var announced sync.WaitGroup
	announced.Add(1)
	pid, err := launch(lifeline, func(action string) {
		announced.Wait()
		_ = messages.Encode(message{Refused: action})
	})
	if err != nil {
		_ = messages.Encode(message{Started: &started{Error: err.Error()}})
		return
	}
	_ = messages.Encode(message{Started: &started{Pid: pid}})
	announced.Done()
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		killAll(pid)
		os.Exit(0)
	}()
	status := reapUntil(pid)
	_ = messages.Encode(message{Ended: &ended{Status: status, Alone: !anyChild() && !groupLives(pid)}})
	reapUntil(0)
	for groupLives(pid) {
		time.Sleep(50 * time.Millisecond)
	}
}

func launch(jobs io.Reader, refused func(action string)) (pid int, err error) {
	var j job
	if err := gob.NewDecoder(jobs).Decode(&j); err != nil {
		return 0, fmt.Errorf("read the command: %w", err)
	}
	files := []uintptr{0, 1, 2}
	for fd := jobFD; fd < firstFileFD+j.Files; fd++ {
		syscall.CloseOnExec(fd)
		if fd >= firstFileFD {
			files = append(files, uintptr(fd))
		}
	}
	if err := adoptOrphans(); err != nil {
		return 0, fmt.Errorf("become the parent of orphans: %w", err)
	}
	if j.Sandbox != nil {
		if err := j.Sandbox.Enter(listenersFD); err != nil {
			return 0, err
		}
	}
	// In a sandbox, a new session keeps the command from typing into the user's terminal.
	session := j.Terminal || j.Sandbox != nil
	attributes := &syscall.SysProcAttr{Setsid: session, Setpgid: !session, Setctty: j.Terminal}
	start := func() error {
		pid, err = syscall.ForkExec(j.Args[0], j.Args, &syscall.ProcAttr{Env: j.Env, Files: files, Sys: attributes})
		if err != nil {
			return fmt.Errorf("start %s: %w", j.Args[0], err)
		}
		return nil
	}
	if j.Policy == nil {
		err = start()
	} else {
		descendants := func() []int { return procs.Descendants(os.Getpid()) }
		err = j.Policy.Start(confine.Observer{Processes: descendants, Refused: refused}, start)
	}
	if err != nil {
		return 0, err
	}
	// Whoever reads from one of the command's files must see it close.
	for _, fd := range files[3:] {
		_ = syscall.Close(int(fd))
	}
	return pid, nil
}

// reapUntil reaps children until that one has ended, or none is left.
func reapUntil(pid int) (status syscall.WaitStatus) {
	for {
		reaped, err := syscall.Wait4(-1, &status, 0, nil)
		if reaped == pid || errors.Is(err, syscall.ECHILD) {
			return status
		}
	}
}

// anyChild reaps the children that have ended, and reports whether any other is left.
func anyChild() bool {
	for {
		reaped, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if reaped <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
	}
}

// killAll goes on until the supervisor exits for want of children, since a process can fork while the others are being killed.
func killAll(command int) {
	for deadline := time.Now().Add(killLimit); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		descendants := procs.Descendants(os.Getpid())
		killGroup(command)
		for _, pid := range descendants {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
