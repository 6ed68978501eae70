// Package remediation runs the fix under test blind, and follows every process that it starts.
package remediation

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/supervise"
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
	Files []*os.File `json:"-"`

	// Args, if set, are a program's path and its arguments, to run in the place of Command.
	Args []string
	// Terminal, if set, is the command's input, output and controlling terminal. Its output is then not kept.
	Terminal *os.File `json:"-"`
	// Stream is given each line of output as it is printed, after Redact has taken the secrets out. It needs Redact.
	Stream func(line string)   `json:"-"`
	Redact func(string) string `json:"-"`
	// Isolation says how the command is kept from the user's machine. By default it is confined.
	Isolation Isolation
	// Reach are more URLs or addresses on loopback that the command can reach, beyond its Target's.
	Reach []string
}

// Process is a running remediation, with all that it has started.
type Process struct {
	Started time.Time
	// Exited closes when the command has ended with Err, which has an ExitCode method if the command failed.
	// Its background processes live on until Kill.
	Exited <-chan struct{}
	Err    error
	// Lingers reports whether any of those is still running.
	Lingers func() bool
	// Scripts lists the command lines of those that do more than serve or watch.
	Scripts func() [][]string
	// Refused lists what confinement has kept them from doing, such as "connect to 10.0.0.1:443". The latest comes last.
	Refused func() []string
	// Kill ends the command and every descendant. It can be called more than once.
	Kill     func()
	output   *tailbuf.Buffer
	findings string
}

// Start runs the command under sh, in the caller's directory.
func Start(c Config) (*Process, error) {
	env, err := prepare(c)
	if err != nil {
		return nil, fmt.Errorf("prepare the remediation's environment: %w", err)
	}
	p := &Process{output: tailbuf.New(keptOutput), findings: c.Findings()}
	env = override(inherited(os.Environ(), c.Hide), env)
	command := supervise.Command{Args: c.Args, Env: env, Dir: c.WorkDir, Files: c.Files}
	if len(c.Args) == 0 {
		command.Args = []string{"/bin/sh", "-c", c.Command}
	}
	drain := func() {}
	if c.Terminal != nil {
		command.Output, command.Terminal = c.Terminal, true
	} else {
		command.Output, drain, err = p.capture(c)
		if err != nil {
			return nil, err
		}
		defer command.Output.Close()
	}
	tree, release, err := c.launch(command)
	if err != nil {
		return nil, fmt.Errorf("start the remediation: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		p.Err = tree.Wait()
		close(exited)
	}()
	p.Started, p.Exited = time.Now(), exited
	p.Lingers, p.Scripts, p.Refused = tree.Alive, tree.Scripts, tree.Refused
	p.Kill = sync.OnceFunc(func() {
		tree.Kill()
		release()
		drain()
	})
	return p, nil
}

// capture returns a pipe for the command's output, and a function that waits until all of it has been read.
func (p *Process) capture(c Config) (*os.File, func(), error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, fmt.Errorf("make a pipe for the remediation's output: %w", err)
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer reader.Close()
		var output io.Writer = p.output
		if c.Stream != nil && c.Redact != nil {
			stream := &lineStream{show: c.Stream, redact: c.Redact}
			defer stream.flush()
			output = io.MultiWriter(output, stream)
		}
		_, _ = io.Copy(output, reader)
	}()
	return writer, func() {
		// A process that could not be killed may hold the pipe for ever.
		_ = reader.SetReadDeadline(time.Now().Add(time.Second))
		<-drained
	}, nil
}

// launch starts the command under its isolation. release frees what a sandbox needed.
func (c Config) launch(command supervise.Command) (tree *supervise.Tree, release func(), err error) {
	switch c.Isolation.Mode {
	case Isolated, IsolatedFiles:
		return c.launchInSandbox(command)
	case Confined:
		command.Policy, err = c.confinement()
		if err != nil {
			return nil, nil, err
		}
		command.Env = override(command.Env, slices.Concat(c.cacheVariables(), c.Env))
	}
	tree, err = supervise.Start(command)
	return tree, func() {}, err
}

func (c Config) launchInSandbox(command supervise.Command) (tree *supervise.Tree, release func(), err error) {
	layout, env, err := c.isolate()
	if err != nil {
		return nil, nil, err
	}
	network, err := newForwarder()
	if err != nil {
		return nil, nil, err
	}
	command.Sandbox, command.Listeners, command.Env = layout, network.theirs, override(command.Env, env)
	tree, err = supervise.Start(command)
	if err != nil {
		network.close()
		return nil, nil, err
	}
	if err := network.serve(len(layout.Listen)); err != nil {
		tree.Kill()
		network.close()
		return nil, nil, err
	}
	return tree, network.close, nil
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
	}
	if err != nil {
		return nil, []string{err.Error()}
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, []string{"the findings file is not a regular file"}
	}
	if info.Size() > findingsLimit {
		problems = append(problems, fmt.Sprintf("only the first %d bytes of the findings file were read", findingsLimit))
	}
	findings, errs := format.ReadFindings(io.LimitReader(file, findingsLimit))
	for _, err := range errs[:min(len(errs), 20)] {
		problems = append(problems, err.Error())
	}
	return findings, problems
}
