package shell

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// scratch is a real directory that stands for the host's root, with copies of some of the host's files.
type scratch struct {
	*Tool
	files FS
	// staged has each copy as it was before the program ran, by its name on the host.
	staged map[string]snapshot
	// operands has the files that the arguments name themselves.
	operands map[string]bool
	// mask is taken from the mode of each new file.
	mask fs.FileMode
	// renames says that the program puts a whole file in place or none, so that a full disk loses nothing.
	renames bool
	// sparse is true if some copy ends in a hole. beforeHole is the most data that such a copy has.
	sparse     bool
	beforeHole int
}

type snapshot struct {
	mode     fs.FileMode
	modified time.Time
	data     []byte
	reserved int64
	// denied says that the user may not read it, and barred that the program needs a file below it.
	denied, barred bool
}

func newScratch(tool *Tool) *scratch {
	return &scratch{Tool: tool, files: tool.call.Shell.Files, staged: map[string]snapshot{}, operands: map[string]bool{}}
}

func (s *scratch) real(name string) string { return filepath.Join(s.root(), name) }

// How far below a directory its content is staged.
const (
	itself      = 0
	withEntries = 1
	wholeTree   = math.MaxInt
)

const nullDevice = "/dev/null"

// stage notes a file or a tree for copying, with the directories above it. What the host lacks is left for the program to miss.
func (s *scratch) stage(name string, depth int) error {
	if name == nullDevice {
		s.staged["/dev"] = snapshot{mode: fs.ModeDir | 0o755, modified: time.Now()}
		s.staged[name] = snapshot{mode: defaultMode, modified: time.Now()}
		return nil
	}
	if _, isStaged := s.staged[path.Dir(name)]; !isStaged && name != "/" {
		if err := s.stage(path.Dir(name), itself); err != nil {
			return err
		}
	}
	info, err := s.files.Stat(name)
	if parent, isStaged := s.staged[path.Dir(name)]; isStaged && errors.Is(err, fs.ErrPermission) {
		parent.denied, parent.barred = true, true
		s.staged[path.Dir(name)] = parent
	}
	if err != nil {
		return nil //nolint:nilerr // See above.
	}
	copied := snapshot{mode: info.Mode() & (fs.ModeDir | fs.ModePerm), modified: info.ModTime(), reserved: Reserved(info)}
	var entries []fs.DirEntry
	switch {
	case !info.IsDir():
		copied.data, err = s.files.ReadFile(name)
	case depth > 0:
		entries, err = s.files.ReadDir(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A running service has just removed it.
	}
	if errors.Is(err, fs.ErrPermission) {
		copied.denied, copied.barred, err = true, s.staged[name].barred, nil
		if !info.IsDir() {
			copied.data = make([]byte, info.Size()-copied.reserved)
		}
	}
	if err != nil {
		return err
	}
	s.staged[name] = copied
	for _, entry := range entries {
		if err := s.stage(path.Join(name, entry.Name()), depth-1); err != nil {
			return err
		}
	}
	return nil
}

// names has each directory before its content.
func names(files map[string]snapshot) []string { return slices.Sorted(maps.Keys(files)) }

// seal makes the copies. Modes and times come last, since filling a directory needs the one and changes the other.
func (s *scratch) seal() error {
	all := names(s.staged)
	for _, name := range all {
		var err error
		file := s.staged[name]
		if file.mode.IsDir() {
			err = os.Mkdir(s.real(name), 0o700)
		} else {
			err = os.WriteFile(s.real(name), file.data, 0o600)
		}
		if err == nil && file.reserved > 0 {
			err = os.Truncate(s.real(name), int64(len(file.data))+file.reserved)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(all) {
		file := s.staged[name]
		if err := errors.Join(os.Chtimes(s.real(name), file.modified, file.modified), os.Chmod(s.real(name), file.mode)); err != nil {
			return err
		}
		// The machine's file system may keep a coarser time.
		info, err := os.Stat(s.real(name))
		if err != nil {
			return err
		}
		file.modified = info.ModTime()
		s.staged[name] = file
	}
	return nil
}

// locked names a copy whose mode keeps its owner out, if there is one.
func (s *scratch) locked(forWriting bool) string {
	for _, name := range names(s.staged) {
		mode := s.staged[name].mode
		if s.staged[name].denied {
			continue
		}
		if mode&0o400 == 0 || forWriting && mode&0o200 == 0 || mode.IsDir() && mode&0o100 == 0 {
			return name
		}
	}
	return ""
}

// collect reads the tree as the program left it. It follows no link.
func (s *scratch) collect() (map[string]snapshot, error) {
	left, room := map[string]snapshot{}, int64(2*Capacity)
	err := filepath.WalkDir(s.root(), func(real string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name := path.Clean("/" + strings.TrimPrefix(real, s.root()))
		if info.Mode()&^(fs.ModeDir|fs.ModePerm) != 0 {
			return s.call.NotModelled("a link, a special file or a special mode, as " + name + " would have,")
		}
		file := snapshot{mode: info.Mode(), modified: info.ModTime()}
		err = os.Chmod(real, 0o700)
		switch {
		case err != nil || info.IsDir():
		case s.sparse && hasHole(info):
			file.data, file.reserved, err = s.readSparse(real, info.Size())
		case info.Size() > room && hasHole(info):
			return s.call.NotModelled("a large sparse file, as " + name + " would be,")
		case info.Size() > room:
			return pathError("write", name, syscall.ENOSPC)
		default:
			room -= info.Size()
			file.data, err = os.ReadFile(real)
		}
		left[name] = file
		return err
	})
	return left, err
}

// writeBack applies the program's changes through the host's file system, so that hooks fire and the writes are recorded.
// Nothing is removed unless every write has succeeded, so a move that is refused loses nothing.
func (s *scratch) writeBack() error {
	left, err := s.collect()
	if err != nil {
		return err
	}
	if _, isStaged := s.staged[nullDevice]; isStaged {
		for _, files := range []map[string]snapshot{s.staged, left} {
			delete(files, nullDevice)
			delete(files, "/dev")
		}
	}
	if err := s.releaseMoved(left); err != nil {
		return err
	}
	for _, name := range names(left) {
		if err := s.write(name, left[name]); err != nil {
			return err
		}
	}
	var refused error
	for _, name := range slices.Backward(names(s.staged)) {
		if _, kept := left[name]; kept {
			continue
		}
		if err := s.files.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) && refused == nil {
			refused = fmt.Errorf("cannot remove '%s': %s", name, reason(err))
		}
	}
	for name, file := range left {
		if !file.modified.Equal(s.staged[name].modified) {
			_ = s.files.Chtimes(name, file.modified) // A file that cannot be changed has been reported above.
		}
	}
	return refused
}

func (s *scratch) write(name string, file snapshot) error {
	before, existed := s.staged[name]
	if !existed {
		file.mode &^= s.mask
	}
	var err error
	switch {
	case file.mode.IsDir() && !before.mode.IsDir():
		err = s.files.Mkdir(name)
	case file.mode.IsDir():
	case !existed || !bytes.Equal(file.data, before.data) || file.reserved != before.reserved:
		err = WriteFile(s.files, name, file.data)
		if err == nil && file.reserved > 0 {
			err = growFile(s.files, name, file.reserved, true)
		}
		if errors.Is(err, syscall.ENOSPC) && s.renames {
			s.takeBack(name)
		}
	case !file.modified.Equal(before.modified):
		err = writeFile(s.files, name, nil, true)
	}
	if err != nil || existed && file.mode == before.mode {
		return err
	}
	info, err := s.files.Stat(name)
	if err != nil || info.Mode().Perm() == file.mode.Perm() {
		return err
	}
	return s.files.Chmod(name, file.mode.Perm())
}

// takeBack undoes a write that has failed. The write's own error is the one to report.
func (s *scratch) takeBack(name string) {
	if before, existed := s.staged[name]; !existed {
		_ = s.files.Remove(name)
	} else if !before.denied {
		_ = WriteFile(s.files, name, before.data)
	}
}

// stageFolders notes the directories below one, without their files.
func (s *scratch) stageFolders(dir string) error {
	entries, _ := s.files.ReadDir(dir) // What cannot be listed is left for the program to meet.
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); entry.IsDir() {
			if err := errors.Join(s.stage(name, itself), s.stageFolders(name)); err != nil {
				return err
			}
		}
	}
	return nil
}
