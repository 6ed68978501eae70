package shell

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"
)

// FS is a machine's files. Every name is absolute and clean. There are no links.
type FS interface {
	Stat(name string) (fs.FileInfo, error)
	// ReadDir sorts by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	ReadFile(name string) ([]byte, error)
	// Create opens a file for writing, and makes any missing directory. It empties the file unless it is appending.
	Create(name string, appending bool) (io.WriteCloser, error)
	// Mkdir makes any missing parent too.
	Mkdir(name string) error
	// Remove deletes a file or an empty directory.
	Remove(name string) error
	Chmod(name string, mode fs.FileMode) error
	Chtimes(name string, modified time.Time) error
}

// Accountable is an FS whose files have owners, and that keeps account of who changes them.
type Accountable interface {
	// For is the files as one command of a user has them.
	For(user string, argv []string) FS
	Owner(name string) Owner
	Chown(name string, owner Owner) error
	// Access fails unless the user has these bits of a mode's last three.
	Access(name string, needed fs.FileMode) error
}

func pathError(op, name string, errno syscall.Errno) error {
	return &fs.PathError{Op: op, Path: name, Err: errno}
}

// WriteFile replaces a file's content.
func WriteFile(files FS, name string, data []byte) error { return writeFile(files, name, data, false) }

func writeFile(files FS, name string, data []byte, appending bool) error {
	file, err := files.Create(name, appending)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Walk visits root and all below it, each directory before its content. visit can return fs.SkipDir.
func Walk(files FS, root string, visit func(name string, info fs.FileInfo) error) error {
	info, err := files.Stat(root)
	if err != nil {
		return err
	}
	err = visit(root, info)
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	if err != nil || !info.IsDir() {
		return err
	}
	entries, err := files.ReadDir(root)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		err := Walk(files, path.Join(root, entry.Name()), visit)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// RemoveAll deletes all that it can of a file or a tree, and returns the first failure.
func RemoveAll(files FS, name string) error {
	var first error
	entries, _ := files.ReadDir(name) // A file has none.
	for _, entry := range entries {
		err := RemoveAll(files, path.Join(name, entry.Name()))
		if first == nil {
			first = err
		}
	}
	if first != nil {
		return first
	}
	return files.Remove(name)
}

// Copy copies a file or a tree, with its modes.
func Copy(from FS, source string, to FS, target string) error {
	return Walk(from, source, func(name string, info fs.FileInfo) error {
		copied := path.Join(target, name[len(source):])
		if info.IsDir() {
			return to.Mkdir(copied)
		}
		data, err := from.ReadFile(name)
		if err != nil {
			return err
		}
		_, missing := to.Stat(copied)
		if err := WriteFile(to, copied, data); err != nil {
			return err
		}
		if missing == nil || info.Mode().Perm() == defaultMode {
			return nil
		}
		return to.Chmod(copied, info.Mode().Perm())
	})
}

// Disk is a real directory.
type Disk string

func (d Disk) real(name string) string { return filepath.Join(string(d), path.Clean("/"+name)) }

// renamed keeps the real path out of an error.
func renamed(err error, name string) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: failure.Op, Path: name, Err: failure.Err}
	}
	return err
}

func (d Disk) Stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(d.real(name))
	return info, renamed(err, name)
}

func (d Disk) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(d.real(name))
	return entries, renamed(err, name)
}

func (d Disk) ReadFile(name string) ([]byte, error) {
	data, err := os.ReadFile(d.real(name))
	return data, renamed(err, name)
}

func (d Disk) Create(name string, appending bool) (io.WriteCloser, error) {
	if err := d.Mkdir(path.Dir(name)); err != nil {
		return nil, err
	}
	flag := os.O_TRUNC
	if appending {
		flag = os.O_APPEND
	}
	file, err := os.OpenFile(d.real(name), os.O_WRONLY|os.O_CREATE|flag, defaultMode)
	if err != nil {
		return nil, renamed(err, name)
	}
	return file, nil
}

func (d Disk) Mkdir(name string) error { return renamed(os.MkdirAll(d.real(name), 0o755), name) }

func (d Disk) Remove(name string) error { return renamed(os.Remove(d.real(name)), name) }

func (d Disk) Chmod(name string, mode fs.FileMode) error {
	return renamed(os.Chmod(d.real(name), mode), name)
}

func (d Disk) Chtimes(name string, modified time.Time) error {
	return renamed(os.Chtimes(d.real(name), modified, modified), name)
}

// view is a part of the files that source gives, which may differ at each call.
type view struct {
	source   func() FS
	root     string
	readOnly bool
}

// View is one directory or file of a volume, as a volumeMount's subPath and readOnly give it.
func View(volume FS, subPath string, readOnly bool) FS {
	return view{func() FS { return volume }, path.Clean("/" + subPath), readOnly}
}

// ReadOnly is the files that content returns at each use, by their relative paths. All of them can be run.
func ReadOnly(content func() map[string][]byte) FS {
	source := func() FS {
		files := NewMemory()
		for name, data := range content() {
			files.Mount(path.Clean("/"+name), File{Read: func() ([]byte, error) { return data, nil }, Mode: 0o755})
		}
		return files
	}
	return view{source, "/", true}
}

func (v view) Stat(name string) (fs.FileInfo, error) { return v.source().Stat(path.Join(v.root, name)) }

func (v view) ReadDir(name string) ([]fs.DirEntry, error) {
	return v.source().ReadDir(path.Join(v.root, name))
}

func (v view) ReadFile(name string) ([]byte, error) {
	return v.source().ReadFile(path.Join(v.root, name))
}

func (v view) Create(name string, appending bool) (io.WriteCloser, error) {
	if v.readOnly {
		return nil, pathError("open", name, syscall.EROFS)
	}
	return v.source().Create(path.Join(v.root, name), appending)
}

func (v view) Mkdir(name string) error { return v.change("mkdir", name, FS.Mkdir) }

func (v view) Remove(name string) error { return v.change("remove", name, FS.Remove) }

func (v view) Chmod(name string, mode fs.FileMode) error {
	return v.change("chmod", name, func(files FS, name string) error { return files.Chmod(name, mode) })
}

func (v view) Chtimes(name string, modified time.Time) error {
	return v.change("utimes", name, func(files FS, name string) error { return files.Chtimes(name, modified) })
}

func (v view) change(op, name string, apply func(FS, string) error) error {
	if v.readOnly {
		return pathError(op, name, syscall.EROFS)
	}
	return apply(v.source(), path.Join(v.root, name))
}
