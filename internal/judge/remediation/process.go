// Package remediation runs the fix under test as a blind, separate process group.
package remediation

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/procs"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const (
	keptOutput    = 512 << 10
	findingsLimit = 1 << 20
)

// Config describes one remediation.
type Config struct {
	Command string
	// Dir is where its target file, findings and tools are put.
	Dir    string
	Target format.Target
	// Hide is a word that its environment must not hold.
	Hide string
	// Env are the caller's settings.
	Env []string
	// Page is the symptom as users report it, for the file that RELAPSE_PAGE names.
	Page string
	// WorkDir is the caller's directory by default.
	WorkDir string
	// Files become its descriptors from 3 on.
	Files []*os.File
}

// Process is a running remediation, with all that it has started.
type Process struct {
	Started time.Time
	// Exited closes when the command has ended with Err. Its background processes live on until Kill.
	Exited <-chan struct{}
	Err    error
	// Lingers reports whether any of those is still running.
	Lingers func() bool
	// Kill ends the whole group. It can be called more than once.
	Kill     func()
	output   *tailbuf.Buffer
	findings string
}

// Start runs the command under sh, in the caller's directory.
func Start(c Config) (*Process, error) {
	p := &Process{output: tailbuf.New(keptOutput), findings: c.Findings()}
	env, err := prepare(c)
	if err != nil {
		return nil, fmt.Errorf("prepare the remediation's environment: %w", err)
	}
	// The watchdog leads the group and kills it when its input closes, which also happens if this process is killed.
	watchdog := exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0")
	watchdog.Env, watchdog.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	leash, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return nil, err
	}
	endGroup := func() {
		// The group's id cannot have been reused, since its leader is not yet reaped.
		_ = syscall.Kill(-watchdog.Process.Pid, syscall.SIGKILL)
		leash.Close()
		_ = watchdog.Wait()
	}
	// With a pipe of its own, Wait does not wait for background processes that hold the output open.
	r, w, err := os.Pipe()
	if err != nil {
		endGroup()
		return nil, err
	}
	defer w.Close()

	cmd := exec.Command("/bin/sh", "-c", c.Command)
	cmd.Env, cmd.Stdout, cmd.Stderr = Environ(c.Hide, env), w, w
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watchdog.Process.Pid}
	cmd.ExtraFiles, cmd.Dir = c.Files, c.WorkDir
	p.Started = time.Now()
	if err := cmd.Start(); err != nil {
		endGroup()
		return nil, errors.Join(err, r.Close())
	}
	drained, exited := make(chan struct{}), make(chan struct{})
	go func() {
		_, _ = io.Copy(p.output, r)
		r.Close()
		close(drained)
	}()
	go func() {
		p.Err = cmd.Wait()
		close(exited)
	}()
	p.Exited, p.Lingers = exited, func() bool {
		return slices.ContainsFunc(procs.Sharing(syscall.Getpgid, watchdog.Process.Pid), func(pid int) bool { return pid != watchdog.Process.Pid })
	}
	p.Kill = sync.OnceFunc(func() {
		endGroup()
		_ = cmd.Process.Kill()
		// A process that has left the group may hold the pipe for ever.
		_ = r.SetReadDeadline(time.Now().Add(time.Second))
		<-drained
	})
	return p, nil
}

// Output is the end of what it has printed.
func (p *Process) Output() string {
	kept, total := p.output.Since(0)
	if dropped := total - int64(len(kept)); dropped > 0 {
		// The first line may begin inside a secret, which could then not be recognised.
		_, kept, _ = strings.Cut(kept, "\n")
		return fmt.Sprintf("[the first %d bytes were dropped]\n%s", total-int64(len(kept)), kept)
	}
	return kept
}

// Findings reads what it has reported, and describes what could not be read.
func (p *Process) Findings() (findings []format.Finding, problems []string) {
	// Without O_NONBLOCK, a named pipe put in the file's place would hang the judge.
	file, err := os.OpenFile(p.findings, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, []string{err.Error()}
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, []string{"the findings file is not a regular file"}
	} else if info.Size() > findingsLimit {
		problems = append(problems, fmt.Sprintf("only the first %d bytes of the findings file were read", findingsLimit))
	}
	findings, errs := format.ReadFindings(io.LimitReader(file, findingsLimit))
	for _, err := range errs[:min(len(errs), 20)] {
		problems = append(problems, err.Error())
	}
	return findings, problems
}
