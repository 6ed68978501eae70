package hosts

import (
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// This file has the kernel's checks of a user's access to files.

// The bits of a mode that one class of user has.
const (
	mayRead   fs.FileMode = 4
	mayWrite  fs.FileMode = 2
	maySearch fs.FileMode = 1
)

// makeHome gives a user a home directory at the first login, and returns it.
func (h *Host) makeHome(user string) string {
	home := shell.Home(user)
	if _, err := h.Files.Stat(home); err != nil && h.Files.Mkdir(home) == nil {
		h.owners.Store(home, shell.Owner{User: user, Group: user})
	}
	return home
}

func (h *Host) ownerOf(name string) shell.Owner {
	if owner, ok := h.owners.Load(name); ok {
		return owner.(shell.Owner)
	}
	return shell.Root
}

func (r recordedFiles) isRoot() bool { return r.user == shell.Root.User }

// isIn reports whether the user is in a group. BOSH puts the users that it makes in the group of the VM's own account.
func (r recordedFiles) isIn(group string) bool {
	return group == r.user || r.user == BOSHUser && group == r.session.host.User
}

func (r recordedFiles) Owner(name string) shell.Owner { return r.session.host.ownerOf(name) }

// Access takes the bits that the user needs. It passes a file that does not exist, unless a directory above it is closed.
func (r recordedFiles) Access(name string, needed fs.FileMode) error {
	if r.isRoot() {
		return nil
	}
	for at := name; ; at, needed = path.Dir(at), maySearch {
		if needed != 0 && !r.has(at, needed) {
			return &fs.PathError{Op: "open", Path: name, Err: syscall.EACCES}
		}
		if at == "/" {
			return nil
		}
	}
}

func (r recordedFiles) has(name string, needed fs.FileMode) bool {
	info, err := r.FS.Stat(name)
	if err != nil {
		return true
	}
	mode, owner := info.Mode().Perm(), r.Owner(name)
	if owner.User == r.user {
		mode >>= 6
	} else if r.isIn(owner.Group) {
		mode >>= 3
	}
	return mode&needed == needed
}

// mayEnter checks that the user may add a name to a directory, or take one from it.
func (r recordedFiles) mayEnter(name string) error {
	if r.Access(path.Dir(name), mayWrite|maySearch) != nil {
		return &fs.PathError{Op: "open", Path: name, Err: syscall.EACCES}
	}
	return nil
}

// mayChange checks that the user may change a file's mode or times.
func (r recordedFiles) mayChange(name string) error {
	if _, err := r.Stat(name); err != nil {
		return err
	}
	if !r.isRoot() && r.Owner(name).User != r.user {
		return &fs.PathError{Op: "chmod", Path: name, Err: syscall.EPERM}
	}
	return nil
}

// mayCreate checks a write to a file, and reports whether the file is new. Only a scenario's own steps make missing directories.
func (r recordedFiles) mayCreate(name string) (isNew bool, _ error) {
	if _, err := r.FS.Stat(name); err == nil {
		return false, r.Access(name, mayWrite)
	}
	if err := r.mayEnter(name); err != nil {
		return true, err
	}
	if _, err := r.FS.Stat(path.Dir(name)); err != nil && r.session.login != "" {
		return true, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return true, nil
}

// mayRemove takes the temporary directories as sticky.
func (r recordedFiles) mayRemove(name string) error {
	if dir := path.Dir(name); dir == "/tmp" || dir == "/var/tmp" {
		return r.mayChange(name)
	}
	return r.mayEnter(name)
}

// claim makes a new file the user's.
func (r recordedFiles) claim(name string) {
	r.session.host.owners.Store(name, shell.Owner{User: r.user, Group: r.user})
}

func (r recordedFiles) Stat(name string) (fs.FileInfo, error) {
	if err := r.Access(name, 0); err != nil {
		return nil, err
	}
	return r.FS.Stat(name)
}

func (r recordedFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := r.Access(name, mayRead); err != nil {
		return nil, err
	}
	return r.FS.ReadDir(name)
}

func (r recordedFiles) ReadFile(name string) ([]byte, error) {
	if err := r.Access(name, mayRead); err != nil {
		return nil, err
	}
	return r.FS.ReadFile(name)
}

func (r recordedFiles) Mkdir(name string) error {
	if _, err := r.Stat(name); err == nil {
		return r.FS.Mkdir(name)
	}
	if err := r.Mkdir(path.Dir(name)); err != nil {
		return err
	}
	if err := r.mayEnter(name); err != nil {
		return err
	}
	r.claim(name)
	r.session.host.made.Store(name, true)
	return r.FS.Mkdir(name)
}

func (r recordedFiles) Chtimes(name string, modified time.Time) error {
	if err := r.mayChange(name); err != nil {
		return err
	}
	return r.FS.Chtimes(name, modified)
}

// Chown lets root give any file away. Another user can only choose among their own groups.
func (r recordedFiles) Chown(name string, owner shell.Owner) error {
	if err := r.mayChange(name); err != nil {
		return err
	}
	if !r.isRoot() && (owner.User != r.user || !r.isIn(owner.Group)) {
		return &fs.PathError{Op: "chown", Path: name, Err: syscall.EPERM}
	}
	if info, err := r.FS.Stat(name); err == nil && !info.IsDir() && !strings.HasPrefix(name, "/tmp/") && owner != r.Owner(name) {
		r.session.host.Disk.Touch(r.writer, "chown", name)
		r.record("chown", name, nil)
	}
	r.session.host.owners.Store(name, owner)
	return nil
}
