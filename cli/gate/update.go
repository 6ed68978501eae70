package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/relapse-harness/relapse/internal/plumbing/jsonfile"
)

// Update replaces a baseline's file with what change makes of its present content, or leaves it whole.
// Updates of one file take turns, so that none loses the cases of another.
func Update(path string, change func(Baseline) (Baseline, error)) (Baseline, error) {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	unlock, err := lock(path + ".lock")
	if err != nil {
		return Baseline{}, fmt.Errorf("lock the baseline: %w", err)
	}
	defer unlock()
	present, err := Load(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Baseline{}, err
	}
	next, err := change(present)
	if err != nil {
		return Baseline{}, err
	}
	data, err := json.MarshalIndent(next, "", "  ")
	if err != nil {
		return Baseline{}, fmt.Errorf("encode the baseline: %w", err)
	}
	return next, jsonfile.Replace(path, append(data, '\n'))
}

// lock waits for its turn at a lock file, which exists only while somebody holds it.
func lock(path string) (unlock func(), err error) {
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
		if err != nil {
			return nil, err
		}
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		held, heldErr := file.Stat()
		named, namedErr := os.Stat(path)
		if heldErr == nil && namedErr == nil && os.SameFile(held, named) {
			return func() { _ = errors.Join(os.Remove(path), file.Close()) }, nil
		}
		// The last holder removed the file while this process waited for it.
		if err := errors.Join(heldErr, file.Close()); err != nil {
			return nil, err
		}
	}
}
