package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"syscall"

	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// Tool is one run of a program that needs a process of its own, such as kubectl. That process sees only real files, so the
// files that its arguments name are copied to a private folder and back.
type Tool struct {
	call    *Call
	folder  Disk
	outputs []string
}

// NewTool makes the folder. Close removes it.
func (c *Call) NewTool() (*Tool, error) {
	// Within the run's folder, it is removed even if the platform is killed.
	folder, err := os.MkdirTemp(os.Getenv(rundir.Variable), "tool-")
	if err == nil {
		// A program prints the name that links lead to.
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return nil, fmt.Errorf("make a folder for %s: %w", c.Name, err)
	}
	return &Tool{call: c, folder: Disk(folder)}, nil
}

// Close removes the folder. What stays goes with the run's folder.
func (t *Tool) Close() {
	if os.RemoveAll(string(t.folder)) == nil {
		return
	}
	// The mode of a directory's copy may be in the way.
	_ = filepath.WalkDir(string(t.folder), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			return os.Chmod(name, 0o700)
		}
		return err
	})
	_ = os.RemoveAll(string(t.folder))
}

const stagingDir = "/files"

// root is the real directory that stands for the host's root.
func (t *Tool) root() string { return t.folder.real(stagingDir) }

func (t *Tool) staged(name string) string { return path.Join(stagingDir, t.call.Shell.Abs(name)) }

// Input copies a file or a tree for the tool to read, and returns its real path.
func (t *Tool) Input(name string) (string, error) {
	if t.call.pipes.has(name) {
		return name, nil
	}
	err := Copy(t.call.Shell.Files, t.call.Shell.Abs(name), t.folder, t.staged(name))
	return t.folder.real(t.staged(name)), renamed(err, name)
}

// Output returns the real path of a file or a tree that is copied back if the tool succeeds.
func (t *Tool) Output(name string) (string, error) {
	t.outputs = append(t.outputs, name)
	return t.folder.real(t.staged(name)), t.folder.Mkdir(path.Dir(t.staged(name)))
}

// Run starts an upstream client that is linked into relapse. With no PATH and no home of the user's, it cannot start a plugin,
// an editor or a credential helper.
func (t *Tool) Run(ctx context.Context, name string, args, env []string) error {
	binary, err := self.Binary()
	if err != nil {
		return fmt.Errorf("find the binary that has %s: %w", name, err)
	}
	c := t.call
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Args[0], cmd.Dir = name, string(t.folder)
	cmd.Env = append([]string{"PATH=", "HOME=" + cmd.Dir}, env...)
	if err := c.runProcess(ctx, cmd, t.root(), (*exec.Cmd).Start); err != nil {
		return err
	}
	for _, output := range t.outputs {
		if err := Copy(t.folder, t.staged(output), c.Shell.Files, c.Shell.Abs(output)); err != nil {
			return err
		}
	}
	return nil
}

// runProcess runs a real process on the call's streams. Unless root is empty, it takes that prefix out of what the process prints.
func (c Call) runProcess(ctx context.Context, cmd *exec.Cmd, root string, start func(*exec.Cmd) error) error {
	stdout, stderr := &unstaging{to: c.Stdout, root: root}, &unstaging{to: c.Stderr, root: root}
	// One pipe for both keeps their order.
	if reflect.ValueOf(c.Stdout).Comparable() && c.Stdout == c.Stderr {
		stderr = stdout
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, stdout, stderr
	if err := start(cmd); err != nil {
		return fmt.Errorf("start the program: %w", err)
	}
	err := errors.Join(cmd.Wait(), stdout.flush(), stderr.flush())
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case stdout.failure != nil && !errors.Is(stdout.failure, syscall.EPIPE):
		return fmt.Errorf("write error: %s", reason(stdout.failure))
	case !exited && errors.Is(err, syscall.EPIPE):
		return nil // The program had written everything before its reader left.
	case !exited:
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return statusSignalled + Exit(status.Signal())
	}
	return Exit(exit.ExitCode())
}

// unstage gives files their own names in what a program printed.
func unstage(data []byte, root string) []byte {
	data = bytes.ReplaceAll(data, []byte(root+"/"), []byte("/"))
	return bytes.ReplaceAll(data, []byte(root), []byte("/"))
}

// unstaging is unstage for a stream.
type unstaging struct {
	to   io.Writer
	root string
	// held is the end of the output so far, if that may be the beginning of root.
	held    []byte
	failure error
}

func (w *unstaging) Write(data []byte) (int, error) {
	if w.root == "" {
		return w.to.Write(data)
	}
	all, root := append(w.held, data...), []byte(w.root)
	end := max(len(all)-len(root), 0)
	for !bytes.HasPrefix(root, all[end:]) {
		end++
	}
	if bytes.HasSuffix(all[:end], root) {
		end -= len(root)
	}
	w.held = all[:end]
	err := w.flush()
	w.held = bytes.Clone(all[end:])
	return len(data), err
}

func (w *unstaging) flush() error {
	if len(w.held) > 0 && w.failure == nil {
		_, w.failure = w.to.Write(unstage(w.held, w.root))
	}
	w.held = nil
	return w.failure
}
