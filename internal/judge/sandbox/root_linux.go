package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// stage is where the new root is put together. Any folder would do, since every source has been opened by then.
const stage = "/dev"

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

var deviceLinks = map[string]string{
	"/dev/fd": "/proc/self/fd", "/dev/stdin": "/proc/self/fd/0", "/dev/stdout": "/proc/self/fd/1", "/dev/stderr": "/proc/self/fd/2",
	"/dev/ptmx": "pts/ptmx",
}

// mount is a rule whose From exists, and holds no symbolic link.
type mount struct {
	Rule
	folder bool
	// source is a detached copy of the real tree, or the program that is only to be executed.
	source *os.File
}

func (l Layout) changeRoot() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	mounts, links := l.resolve()
	for i := range mounts {
		if err := mounts[i].open(); err != nil {
			return fmt.Errorf("open %s: %w", mounts[i].Path, err)
		}
		defer mounts[i].source.Close()
	}
	if err := mountNew("tmpfs", stage, "mode=0755"); err != nil {
		return err
	}
	// These are written while the root is put together, and are then made read-only.
	sealed := []string{"/", "/proc"}
	for _, m := range mounts {
		covered, err := m.attach()
		if err != nil {
			return fmt.Errorf("put %s in the sandbox: %w", m.Path, err)
		}
		if covered {
			sealed = append(sealed, m.Path)
		}
	}
	if err := pivot(); err != nil {
		return err
	}
	if err := l.furnish(links); err != nil {
		return err
	}
	for _, path := range sealed {
		if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("make %s read-only: %w", path, err)
		}
	}
	return os.Chdir(l.Dir)
}

// resolve puts parents before their children. A path that leads through a symbolic link becomes a link to the real one,
// so that no rule can be evaded under another name.
func (l Layout) resolve() (mounts []mount, links map[string]string) {
	rules := append(slices.Clone(l.Rules), Rule{Path: "/dev/shm", Access: Private})
	for _, device := range devices {
		rules = append(rules, Rule{Path: device, Access: Write})
	}
	links = map[string]string{}
	byPath := map[string]mount{}
	for _, rule := range rules {
		source := rule.From
		if source == "" {
			source = rule.Path
		}
		real, err := filepath.EvalSymlinks(source)
		if err != nil || real == "/" {
			continue
		}
		info, err := os.Stat(real)
		if err != nil {
			continue
		}
		if rule.From == "" && real != rule.Path {
			if rule.Access != Hidden {
				links[rule.Path] = real
			}
			rule.Path = real
		}
		rule.From = real
		if rule.Access >= byPath[rule.Path].Access {
			byPath[rule.Path] = mount{Rule: rule, folder: info.IsDir()}
		}
	}
	mounts = slices.SortedFunc(maps.Values(byPath), func(a, b mount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts, links
}

func (m *mount) open() (err error) {
	switch {
	case m.Access == Execute:
		m.source, err = os.Open(m.Path)
	case m.Access == Hidden && !m.folder:
		m.source, err = cloneTree(os.DevNull, unix.MOUNT_ATTR_RDONLY)
	case m.Access == Read:
		m.source, err = cloneTree(m.From, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NODEV)
	case slices.Contains(devices, m.Path):
		// A device can be written on a read-only mount, but its owner cannot change its mode.
		m.source, err = cloneTree(m.Path, unix.MOUNT_ATTR_RDONLY)
	case m.Access == Write:
		m.source, err = cloneTree(m.From, unix.MOUNT_ATTR_NODEV)
	}
	return err
}

// cloneTree needs Linux 5.12: https://man7.org/linux/man-pages/man2/mount_setattr.2.html.
func cloneTree(path string, attributes uint64) (*os.File, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, err
	}
	err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID})
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), path), nil
}

// attach reports whether it covered a folder with an empty one, which is still to be made read-only.
func (m mount) attach() (covered bool, err error) {
	target := stage + m.Path
	_, err = os.Lstat(target)
	if err != nil && m.Access == Hidden {
		return false, nil
	}
	if err != nil {
		if err := makeMountPoint(m.Path, m.folder); err != nil {
			return false, err
		}
	}
	switch {
	case m.Access == Execute:
		return false, attachUnreadable(m.source, target)
	case m.source != nil:
		return false, moveTree(m.source, target)
	}
	return m.Access == Hidden, mountNew("tmpfs", target, "mode=0755")
}

// makeMountPoint follows no link out of the stage, where the machine's own folders can still be written.
func makeMountPoint(path string, folder bool) error {
	root, err := os.OpenRoot(stage)
	if err != nil {
		return err
	}
	defer root.Close()
	if folder {
		return root.MkdirAll("."+path, 0o755)
	}
	if err := root.MkdirAll("."+filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return root.WriteFile("."+path, nil, 0o644)
}

func moveTree(tree *os.File, target string) error {
	return unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func mountNew(kind, target, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, target, kind, unix.MS_NOSUID, options); err != nil {
		return fmt.Errorf("mount a new %s: %w", kind, err)
	}
	return nil
}

// attachUnreadable mounts a copy of a program, since a mount cannot change the mode of the original.
func attachUnreadable(program *os.File, target string) error {
	if err := os.MkdirAll(stage+"/.programs", 0o700); err != nil {
		return err
	}
	duplicate, err := os.CreateTemp(stage+"/.programs", "")
	if err != nil {
		return err
	}
	_, err = io.Copy(duplicate, program)
	if err := errors.Join(err, duplicate.Chmod(0o111), duplicate.Close()); err != nil {
		return err
	}
	tree, err := cloneTree(duplicate.Name(), unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return err
	}
	defer tree.Close()
	return moveTree(tree, target)
}

// pivot leaves no way back to the old root. See the notes in https://man7.org/linux/man-pages/man2/pivot_root.2.html.
func pivot() error {
	// The kernel allows a new /proc only while the old one can be seen.
	if err := mountNew("proc", stage+"/proc", ""); err != nil {
		return err
	}
	if err := mountNew("devpts", stage+"/dev/pts", "newinstance,ptmxmode=0666"); err != nil {
		return err
	}
	if err := os.Chdir(stage); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the old root: %w", err)
	}
	return os.Chdir("/")
}

// furnish adds the links, the working directory and the marker.
func (l Layout) furnish(links map[string]string) error {
	maps.Copy(links, l.Links)
	maps.Copy(links, deviceLinks)
	// A link in a linked folder is there already, once the folder's link is.
	for _, path := range slices.Sorted(maps.Keys(links)) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(links[path], path)); err != nil {
			return fmt.Errorf("link %s: %w", path, err)
		}
	}
	if err := os.MkdirAll(l.Dir, 0o755); err != nil {
		return fmt.Errorf("make the working directory: %w", err)
	}
	return os.WriteFile(marker, nil, 0o444)
}
