package shell

import (
	"cmp"
	"hash/crc32"
	"io/fs"
	"path"
	"regexp"
	"sync"
	"syscall"
	"time"
)

// This file has the files of a Memory whose content lives elsewhere.

var credentials = regexp.MustCompile(`\.key$|^/etc/kubernetes/[^/]+\.conf$`)

// File is a file whose content lives elsewhere. Without Write or Remove, that is refused.
type File struct {
	Read   func() ([]byte, error)
	Write  func([]byte) error
	Remove func() error
	// Mode is by default 0600 for a key or a kubeconfig, and 0644 for any other file.
	Mode fs.FileMode
}

// Text is a file that cannot be changed.
func Text(content string) File {
	return File{Read: func() ([]byte, error) { return []byte(content), nil }}
}

// Mount puts a file at a path.
func (m *Memory) Mount(name string, f File) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.mkdir(path.Dir(name)) // The file can be read even if a parent is in the way.
	if f.Mode == 0 && credentials.MatchString(name) {
		f.Mode = 0o600
	}
	m.nodes[name] = &node{mode: cmp.Or(f.Mode, defaultMode), modified: time.Now(), mounted: &f}
}

// noteContent returns the time of a mounted file. Its component changes it unseen, so a change is dated when it is first read.
func (m *Memory) noteContent(name string, found node) time.Time {
	sum := crc32.ChecksumIEEE(found.data) | 1
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.nodes[name]
	if n == nil {
		return found.modified
	}
	if n.seen != 0 && n.seen != sum {
		n.modified = time.Now()
	}
	n.seen = sum
	return n.modified
}

// mountedWriter hands over the whole content when it closes, so that a component never reads half a file.
type mountedWriter struct {
	mu     sync.Mutex
	data   []byte
	commit func([]byte) error
}

func (w *mountedWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.data)+len(data) > Capacity {
		return 0, syscall.ENOSPC
	}
	w.data = append(w.data, data...)
	return len(data), nil
}

func (w *mountedWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.commit(w.data)
}
