package shell

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	defaultMode fs.FileMode = 0o644
	// Capacity is how many bytes one Memory holds, and the most that a command reads at once.
	Capacity = 128 << 20
)

// node is a directory, a file with its data, or a mounted File.
type node struct {
	mode     fs.FileMode
	modified time.Time
	data     []byte
	// reserved bytes follow the data.
	reserved int64
	// writers is how often it is open.
	writers int
	mounted *File
	// seen is the checksum of a mounted file's content at the last look, or zero.
	seen uint32
	// deleted keeps what a mounted file stood for, so that writing it again restores it.
	deleted bool
}

// Memory is an FS that exists only in this process. It is safe for concurrent use.
type Memory struct {
	*tree
	attached map[string]FS
}

type tree struct {
	mu    sync.Mutex
	nodes map[string]*node
	// used counts the files' data, and reserved their reserved bytes.
	used     int
	reserved int64
	space    *Space
	// watchers are told of each file that has been written or removed.
	watchers []func(name string)
	// siblings has every name that begins with prefix.
	prefix   string
	siblings FS
}

// NewMemory makes an FS that has only its root, on a disk of its own.
func NewMemory() *Memory {
	space := &Space{}
	space.Resize(defaultSpace)
	return space.NewMemory()
}

// NewMemory makes an FS that has only its root, on this disk.
func (s *Space) NewMemory() *Memory {
	return &Memory{&tree{nodes: map[string]*node{"/": newDirectory()}, space: s}, map[string]FS{}}
}

func newDirectory() *node { return &node{mode: fs.ModeDir | 0o755, modified: time.Now()} }

// load returns a copy of a node with its present content.
func (m *Memory) load(op, name string) (node, error) {
	m.mu.Lock()
	found := node{deleted: true}
	if n := m.nodes[name]; n != nil {
		found = *n
	}
	m.mu.Unlock()
	var err error
	if found.mounted != nil && !found.deleted {
		found.data, err = found.mounted.Read()
	}
	if found.deleted || err != nil {
		return node{}, pathError(op, name, syscall.ENOENT)
	}
	if found.mounted != nil {
		found.modified = m.noteContent(name, found)
	}
	return found, nil
}

type info struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
	reserved int64
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) Mode() fs.FileMode  { return i.mode }
func (i info) ModTime() time.Time { return i.modified }
func (i info) IsDir() bool        { return i.mode.IsDir() }

// Sys has the system's own type, without which test -O panics.
func (info) Sys() any { return &syscall.Stat_t{} }

func (m *Memory) Stat(name string) (fs.FileInfo, error) {
	if volume, inner := m.volume(name); volume != nil {
		found, err := volume.Stat(inner)
		if err != nil {
			return nil, renamed(err, name)
		}
		return info{path.Base(name), found.Size(), found.Mode(), found.ModTime(), Reserved(found)}, nil
	}
	n, err := m.load("stat", name)
	if err != nil {
		return nil, err
	}
	return info{path.Base(name), int64(len(n.data)) + n.reserved, n.mode, n.modified, n.reserved}, nil
}

func (m *Memory) ReadDir(name string) ([]fs.DirEntry, error) {
	if volume, inner := m.volume(name); volume != nil {
		entries, err := volume.ReadDir(inner)
		return entries, renamed(err, name)
	}
	n, err := m.load("open", name)
	if err != nil {
		return nil, err
	}
	if !n.mode.IsDir() {
		return nil, pathError("open", name, syscall.ENOTDIR)
	}
	var entries []fs.DirEntry
	for _, child := range m.children(name) {
		if found, err := m.Stat(child); err == nil {
			entries = append(entries, fs.FileInfoToDirEntry(found))
		}
	}
	return entries, nil
}

func (m *Memory) children(dir string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	prefix := strings.TrimSuffix(dir, "/") + "/"
	var names []string
	for name := range maps.Keys(m.nodes) {
		rest, below := strings.CutPrefix(name, prefix)
		if below && rest != "" && !strings.Contains(rest, "/") {
			names = append(names, name)
		}
	}
	if m.siblings != nil && dir == path.Dir(m.prefix) {
		entries, _ := m.siblings.ReadDir("/") // It may have none yet.
		for _, entry := range entries {
			names = append(names, prefix+entry.Name())
		}
	}
	slices.Sort(names)
	return names
}

func (m *Memory) ReadFile(name string) ([]byte, error) {
	if volume, inner := m.volume(name); volume != nil {
		data, err := volume.ReadFile(inner)
		return data, renamed(err, name)
	}
	n, err := m.load("open", name)
	if n.mode.IsDir() {
		return nil, pathError("read", name, syscall.EISDIR)
	}
	return bytes.Clone(n.data), err
}
