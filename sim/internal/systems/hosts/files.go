package hosts

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"testing/fstest"
)

// File is a file whose content lives elsewhere. Without Write or Remove, that is refused.
type File struct {
	Read   func() ([]byte, error)
	Write  func([]byte) error
	Remove func() error
}

// Text is a file that cannot be changed.
func Text(content string) File {
	return File{Read: func() ([]byte, error) { return []byte(content), nil }}
}

// Backed is a file that stands for one in the run's own folder.
func Backed(real string) File {
	return File{
		Read:   func() ([]byte, error) { return os.ReadFile(real) },
		Write:  func(data []byte) error { return os.WriteFile(real, data, 0o600) },
		Remove: func() error { return os.Remove(real) },
	}
}

// Mount puts a file at an absolute path.
func (h *Host) Mount(name string, f File) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[name] = f
}

func (h *Host) file(name string) (File, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f, ok := h.files[name]
	return f, ok
}

func absolute(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// tree is the host's names and directories, without content.
func (h *Host) tree() fstest.MapFS {
	h.mu.Lock()
	defer h.mu.Unlock()
	tree := fstest.MapFS{"tmp": {Mode: fs.ModeDir | 0o777}, "root": {Mode: fs.ModeDir | 0o700}}
	for name := range h.files {
		tree[name[1:]] = &fstest.MapFile{Mode: 0o755}
	}
	return tree
}

func treePath(name string) string { return path.Clean("./" + name) }

func (h *Host) read(name string) ([]byte, error) {
	if f, ok := h.file(name); ok {
		if data, err := f.Read(); err == nil {
			return data, nil
		}
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
}

// ReadFile reads a file that the command's arguments name.
func (c *Call) ReadFile(name string) ([]byte, error) { return c.Host.read(absolute(c.dir, name)) }

func (h *Host) isDir(name string) bool {
	info, err := h.tree().Stat(treePath(name))
	return err == nil && info.IsDir()
}

func (h *Host) writable(name string) error {
	if f, exists := h.file(name); exists && f.Write == nil {
		return &fs.PathError{Op: "open", Path: name, Err: syscall.EACCES}
	} else if h.isDir(name) {
		return &fs.PathError{Op: "open", Path: name, Err: syscall.EISDIR}
	}
	return nil
}

func (h *Host) restore(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.removed[name]; f.Write != nil {
		h.files[name] = f
		delete(h.removed, name)
	}
}

func (s *session) write(name string, data []byte) error {
	if err := s.host.writable(name); err != nil {
		return err
	}
	s.host.restore(name)
	f, exists := s.host.file(name)
	if !exists {
		f = File{Write: func(data []byte) error {
			f.Read = Text(string(data)).Read
			s.host.Mount(name, f)
			return nil
		}, Remove: func() error { return nil }}
	}
	if !strings.HasPrefix(name, "/tmp/") {
		s.changed("write", "file", name, "write "+name)
	}
	return f.Write(data)
}

// remove deletes a file, or every file under a directory, and says how many that was.
func (s *session) remove(name string) (removed int, err error) {
	for file := range s.host.tree() {
		f, ok := s.host.file("/" + file)
		if file = "/" + file; !ok || file != name && !strings.HasPrefix(file, strings.TrimSuffix(name, "/")+"/") {
			continue
		}
		removed++
		if f.Remove == nil {
			err = &fs.PathError{Op: "remove", Path: file, Err: syscall.EACCES}
			continue
		}
		if !strings.HasPrefix(file, "/tmp/") {
			s.changed("remove", "file", file, "remove "+file)
		}
		err = errors.Join(err, f.Remove())
		s.host.mu.Lock()
		delete(s.host.files, file)
		s.host.removed[file] = f
		s.host.mu.Unlock()
	}
	return removed, err
}

const maxFileSize = 8 << 20

// redirection is a file that the shell has opened. What is written lands when it closes.
type redirection struct {
	io.Reader
	written bytes.Buffer
	commit  func([]byte) error
}

func (r *redirection) Write(data []byte) (int, error) {
	if r.written.Len()+len(data) > maxFileSize {
		return 0, syscall.ENOSPC
	}
	return r.written.Write(data)
}

func (r *redirection) Close() error {
	if r.commit == nil {
		return nil
	}
	return r.commit(r.written.Bytes())
}

// stream is /dev/stdout or /dev/stderr.
type stream struct{ io.Writer }

func (stream) Read([]byte) (int, error) { return 0, io.EOF }
func (stream) Close() error             { return nil }

func (s *session) open(name string, flag int) (io.ReadWriteCloser, error) {
	r := &redirection{Reader: strings.NewReader("")}
	if name == os.DevNull {
		return r, nil
	}
	old, err := s.host.read(name)
	if flag&(os.O_WRONLY|os.O_RDWR) == 0 {
		r.Reader = bytes.NewReader(old)
		return r, err
	}
	if err := s.host.writable(name); err != nil {
		return nil, err
	}
	if flag&os.O_APPEND != 0 {
		r.written.Write(old)
	}
	r.commit = func(data []byte) error { return s.write(name, data) }
	return r, nil
}
