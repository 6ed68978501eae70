package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// Tool is one run of an upstream client that is linked into relapse, such as kubectl. It needs a process of its own, and that
// sees only real files, so the files that its arguments name are copied to a private folder and back.
type Tool struct {
	call    *Call
	folder  Disk
	outputs []string
}

// NewTool makes the folder. Close removes it.
func (c *Call) NewTool() (*Tool, error) {
	// Within the run's folder, it is removed even if the platform is killed.
	folder, err := os.MkdirTemp(os.Getenv(rundir.Variable), "tool-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for %s: %w", c.Name, err)
	}
	return &Tool{call: c, folder: Disk(folder)}, nil
}

// Close removes the folder.
func (t *Tool) Close() { _ = os.RemoveAll(string(t.folder)) }

const stagingDir = "/files"

// withoutPrefix gives files their own names in a tool's messages.
type withoutPrefix struct {
	io.Writer
	prefix []byte
}

func (w withoutPrefix) Write(data []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(data, w.prefix, nil))
	return len(data), err
}

func (t *Tool) staged(name string) string { return path.Join(stagingDir, t.call.Shell.Abs(name)) }

// Input copies a file or a tree for the tool to read, and returns its real path.
func (t *Tool) Input(name string) (string, error) {
	err := Copy(t.call.Shell.Files, t.call.Shell.Abs(name), t.folder, t.staged(name))
	return t.folder.real(t.staged(name)), renamed(err, name)
}

// Output returns the real path of a file or a tree that is copied back if the tool succeeds.
func (t *Tool) Output(name string) (string, error) {
	t.outputs = append(t.outputs, name)
	return t.folder.real(t.staged(name)), t.folder.Mkdir(path.Dir(t.staged(name)))
}

// Run starts the tool. With no PATH and no home of the user's, it cannot start a plugin, an editor or a credential helper.
func (t *Tool) Run(ctx context.Context, name string, args, env []string) error {
	binary, err := self.Binary()
	if err != nil {
		return err
	}
	c := t.call
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Args[0], cmd.Dir = name, string(t.folder)
	cmd.Env = append([]string{"PATH=", "HOME=" + cmd.Dir}, env...)
	prefix := []byte(t.folder.real(stagingDir))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, withoutPrefix{c.Stdout, prefix}, withoutPrefix{c.Stderr, prefix}
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && ctx.Err() == nil {
		return Exit(exit.ExitCode())
	}
	if err != nil {
		return err
	}
	for _, output := range t.outputs {
		if err := Copy(t.folder, t.staged(output), c.Shell.Files, c.Shell.Abs(output)); err != nil {
			return err
		}
	}
	return nil
}
