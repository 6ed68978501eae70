package batch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/relapse-harness/relapse/internal/judge/machine"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// prepareOut checks that the machine has room for a run, and claims the folder for reports.
func (b *Batch) prepareOut() error {
	if err := cmp.Or(machine.CheckOpenFiles(), machine.CheckWritable(os.TempDir())); err != nil {
		return err
	}
	if err := checkOut(b.Out); err != nil {
		return err
	}
	if err := machine.CheckRoom(b.Out); err != nil {
		return err
	}
	return b.claimOut()
}

// checkOut makes the folder for reports, and proves that it can be written.
func checkOut(out string) error {
	if out == "" {
		return errors.New("--out is empty")
	}
	logs := filepath.Join(out, "logs")
	err := os.MkdirAll(logs, 0o755)
	if err == nil {
		err = errors.Join(Writable(logs), Writable(out))
	}
	if err != nil {
		return fmt.Errorf("--out %s cannot be written: %w", out, err)
	}
	return nil
}

// claimOut keeps two commands that share a folder from overwriting each other. The later one moves to a new subfolder.
func (b *Batch) claimOut() (err error) {
	asked := b.Out
	b.outLock, err = lockFolder(asked)
	for n := 2; errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, fs.ErrExist); n++ {
		b.Out = filepath.Join(asked, strconv.Itoa(n))
		err = os.Mkdir(b.Out, 0o755)
		if err == nil {
			b.outLock, err = lockFolder(b.Out)
		}
	}
	if err != nil {
		return fmt.Errorf("--out %s cannot be written: %w", asked, err)
	}
	if b.Out != asked {
		fmt.Fprintf(b.Stderr, "relapse: another run is writing to %s, so this one writes to %s\n",
			text.Line(asked), text.Line(b.Out))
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

// Writable proves that a file can be made in a folder.
func Writable(dir string) error {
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
