package shell

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"
)

// This file changes the files of a Memory.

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
