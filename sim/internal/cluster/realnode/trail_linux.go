package realnode

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// trail finds a session's changes to files. A system call only says where to look, since it may fail or write nothing.
type trail struct {
	files  *files
	report func(File)

	mu sync.Mutex
	// expected is in the order of the calls, and byPath has the same.
	expected []*expectation
	byPath   map[string]*expectation
}

type expectation struct {
	path string
	was  stamp
	// thread may go on writing for as long as it lives.
	thread int
}

// stamp differs after any change of a file. It is zero for a folder, and for a file that is not there.
type stamp struct {
	inode             uint64
	size              int64
	modified          unix.Timespec
	mode, user, group uint32
}

func stampOf(name string) stamp {
	var s unix.Stat_t
	if unix.Lstat(name, &s) != nil || s.Mode&unix.S_IFMT == unix.S_IFDIR {
		return stamp{}
	}
	return stamp{s.Ino, s.Size, s.Mtim, s.Mode, s.Uid, s.Gid}
}

// verbTo is empty if the file has not changed in any way that matters.
func (was stamp) verbTo(now stamp) string {
	switch {
	case now == stamp{} && was != now:
		return "remove"
	case was.inode != now.inode || was.size != now.size || was.modified != now.modified:
		return "write"
	case was.user != now.user || was.group != now.group:
		return "chown"
	case was.mode != now.mode:
		return "chmod"
	}
	return ""
}

// expect notes the files that a call names. Renaming a folder changes every file in it.
func (t *trail) expect(thread int, paths ...string) {
	if len(paths) == 2 {
		from, to := paths[0], paths[1]
		_ = filepath.WalkDir(from, func(name string, _ fs.DirEntry, _ error) error {
			paths = append(paths, name, to+strings.TrimPrefix(name, from))
			return nil
		})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range paths {
		known := t.byPath[name]
		switch {
		case scratch.MatchString(name):
		case known == nil:
			if t.byPath == nil {
				t.byPath = map[string]*expectation{}
			}
			t.files.keepOriginal(name, Installed)
			t.byPath[name] = &expectation{name, stampOf(name), thread}
			t.expected = append(t.expected, t.byPath[name])
		default:
			// A new file may be a temporary one, which is about to be renamed.
			if known.was != (stamp{}) {
				t.check(known)
			}
			known.thread = thread
		}
	}
}

// settle reports each file that has changed.
func (t *trail) settle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expected = slices.DeleteFunc(t.expected, func(e *expectation) bool {
		over := unix.Access("/proc/"+strconv.Itoa(e.thread), unix.F_OK) != nil
		t.check(e)
		if over {
			delete(t.byPath, e.path)
		}
		return over
	})
}

func (t *trail) check(e *expectation) {
	now := stampOf(e.path)
	verb := e.was.verbTo(now)
	if verb == "" {
		return
	}
	if e.was == (stamp{}) {
		t.files.made.Store(e.path, true)
	}
	e.was = now
	file, exists := readFile(e.path)
	if !exists || file.Mode.IsDir() {
		file, verb, e.was = File{Path: e.path}, "remove", stamp{}
	}
	file.Verb, file.Unlisted = verb, !t.files.lists(e.path)
	t.report(file)
}
