package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// checkOut makes the folder for reports, and proves that it can be written.
func checkOut(out string) error {
	if out == "" {
		return errors.New("--out is empty")
	}
	logs := filepath.Join(out, "logs")
	err := os.MkdirAll(logs, 0o755)
	if err == nil {
		err = errors.Join(writable(logs), writable(out))
	}
	if err != nil {
		return fmt.Errorf("--out %s cannot be written: %w", out, err)
	}
	return nil
}

// claimOut keeps two commands that share a folder from overwriting each other. The later one moves to a new subfolder.
func (b *batch) claimOut(cmd *cobra.Command) (err error) {
	asked := b.out
	b.outLock, err = lockFolder(asked)
	for n := 2; errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrExist); n++ {
		b.out = filepath.Join(asked, strconv.Itoa(n))
		err = os.Mkdir(b.out, 0o755)
		if err == nil {
			b.outLock, err = lockFolder(b.out)
		}
	}
	if err != nil {
		return fmt.Errorf("--out %s cannot be written: %w", asked, err)
	}
	if b.out != asked {
		fmt.Fprintf(cmd.ErrOrStderr(), "relapse: another run is writing to %s, so this one writes to %s\n",
			text.Line(asked), text.Line(b.out))
	}
	return nil
}

// lockFolder fails with EWOULDBLOCK if another process holds the folder. A file system that has no locks is used without one.
func lockFolder(dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func writable(dir string) error {
	probe, err := os.MkdirTemp(dir, ".probe")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

// clearLogs removes what an earlier run of the same name left.
func clearLogs(dir string) error {
	entries, _ := os.ReadDir(dir)
	var err error
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// appendStepSummary only warns of a failure, which says nothing about the remediation.
func appendStepSummary(cmd *cobra.Command, markdown string) {
	path := os.Getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = fmt.Fprintf(file, "\n%s", markdown)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "relapse: GITHUB_STEP_SUMMARY:", text.Line(err.Error()))
	}
}
