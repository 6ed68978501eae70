package shell

import (
	"bytes"
	"cmp"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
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

// Unshare has the same files, like a new mount namespace: what is attached to it does not show in the original.
func (m *Memory) Unshare() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Memory{m.tree, maps.Clone(m.attached)}
}

func newDirectory() *node { return &node{mode: fs.ModeDir | 0o755, modified: time.Now()} }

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

// Attach makes another FS appear at a path.
func (m *Memory) Attach(at string, volume FS) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at = path.Clean("/" + at)
	_ = m.mkdir(at) // The volume hides whatever is there.
	m.attached[at] = volume
}

// AttachPrefix has another FS hold the entries of one directory whose paths begin with prefix. Unlike a mount point, each can be removed.
func (m *Memory) AttachPrefix(prefix string, siblings FS) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prefix, m.siblings = prefix, siblings
}

// Detach undoes Attach. The directory stays.
func (m *Memory) Detach(at string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.attached, at)
}

// volume finds the attached FS that has a name, if any, and the name within it.
func (m *Memory) volume(name string) (FS, string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at := name; at != "/" && at != "."; at = path.Dir(at) {
		if volume := m.attached[at]; volume != nil {
			return volume, path.Clean("/" + name[len(at):])
		}
	}
	if m.siblings != nil && strings.HasPrefix(name, m.prefix) {
		return m.siblings, name[len(path.Dir(m.prefix)):]
	}
	return nil, ""
}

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

// WriteFile replaces a file's content.
func (m *Memory) WriteFile(name string, data []byte) error { return WriteFile(m, name, data) }

func (m *Memory) Create(name string, appending bool) (io.WriteCloser, error) {
	if volume, inner := m.volume(name); volume != nil {
		file, err := volume.Create(inner, appending)
		return file, renamed(err, name)
	}
	old, _ := m.load("open", name) // A new file has no old content.
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.mkdir(path.Dir(name)); err != nil {
		return nil, err
	}
	if m.nodes[name] == nil {
		m.nodes[name] = &node{mode: defaultMode}
	}
	n := m.nodes[name]
	switch {
	case n.mode.IsDir():
		return nil, pathError("open", name, syscall.EISDIR)
	case n.mounted != nil && n.mounted.Write == nil:
		return nil, pathError("open", name, syscall.EACCES)
	}
	n.modified, n.deleted, n.seen = time.Now(), false, 0
	if n.mounted != nil {
		file := &mountedWriter{commit: n.mounted.Write}
		if appending {
			file.data = bytes.Clone(old.data)
		}
		return file, nil
	}
	if !appending {
		m.empty(n)
	}
	n.writers++
	return &memoryWriter{Memory: m, file: n, name: name}, nil
}

// memoryWriter shows each write at once, so that another command can follow the file.
type memoryWriter struct {
	*Memory
	file   *node
	name   string
	closed bool
}

func (w *memoryWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file.deleted {
		return len(data), nil
	}
	if w.used+len(data) > Capacity || int64(len(data)) > w.space.free() {
		return 0, syscall.ENOSPC
	}
	w.used += len(data)
	w.space.used.Add(int64(len(data)))
	w.file.data, w.file.modified = append(w.file.data, data...), time.Now()
	return len(data), nil
}

func (w *memoryWriter) Close() error {
	defer w.notify(w.name)
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.closed = true
		w.file.writers--
	}
	if w.file.deleted {
		w.empty(w.file)
	}
	return nil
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

func (m *Memory) Mkdir(name string) error {
	if volume, inner := m.volume(name); volume != nil {
		return renamed(volume.Mkdir(inner), name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mkdir(name)
}

func (m *Memory) mkdir(name string) error {
	if n := m.nodes[name]; n != nil {
		if !n.mode.IsDir() {
			return pathError("mkdir", name, syscall.ENOTDIR)
		}
		return nil
	}
	if err := m.mkdir(path.Dir(path.Clean("/" + name))); err != nil {
		return err
	}
	m.nodes[name] = newDirectory()
	return nil
}

func (m *Memory) Remove(name string) error {
	if volume, inner := m.volume(name); volume != nil {
		if inner == "/" {
			return pathError("remove", name, syscall.EBUSY)
		}
		return renamed(volume.Remove(inner), name)
	}
	found, err := m.load("remove", name)
	if err != nil {
		return err
	}
	entries, _ := m.ReadDir(name) // A file has none.
	switch {
	case len(entries) > 0 || name == "/":
		return pathError("remove", name, syscall.ENOTEMPTY)
	case found.mounted != nil && found.mounted.Remove == nil:
		return pathError("remove", name, syscall.EACCES)
	case found.mounted != nil:
		if err := found.mounted.Remove(); err != nil {
			return renamed(err, name)
		}
	}
	defer m.notify(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.nodes[name]; n != nil {
		n.deleted = true
		m.empty(n)
	}
	if found.mounted == nil {
		delete(m.nodes, name)
	}
	return nil
}

func (m *Memory) Chmod(name string, mode fs.FileMode) error {
	if volume, inner := m.volume(name); volume != nil {
		return renamed(volume.Chmod(inner, mode), name)
	}
	return m.change("chmod", name, func(n *node) { n.mode = n.mode.Type() | mode.Perm() })
}

func (m *Memory) Chtimes(name string, modified time.Time) error {
	if volume, inner := m.volume(name); volume != nil {
		return renamed(volume.Chtimes(inner, modified), name)
	}
	return m.change("utimes", name, func(n *node) { n.modified = modified })
}

func (m *Memory) change(op, name string, apply func(*node)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.nodes[name]
	if n == nil || n.deleted {
		return pathError(op, name, syscall.ENOENT)
	}
	apply(n)
	return nil
}

// Reset deletes every file that was written and is not to be kept, and brings back every mounted file. Attached volumes stay as they are.
func (m *Memory) Reset(keep func(name string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, n := range m.nodes {
		switch {
		case n.mounted != nil:
			n.deleted, n.mode = false, cmp.Or(n.mounted.Mode, defaultMode)
			_ = m.mkdir(path.Dir(name)) // The file can be read even if a parent is in the way.
		case !n.mode.IsDir() && !keep(name):
			n.deleted = true
			m.empty(n)
			delete(m.nodes, name)
		}
	}
}
