package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// checkFile leaves to Landlock whatever it cannot resolve.
func (m *monitor) checkFile(c call, file operand) verdict {
	path, err := c.pathOf(file)
	if err != nil {
		return verdict{}
	}
	return m.checkPath(path, c.effectOn(file))
}

func (c call) effectOn(file operand) effect {
	if file.flags != none && c.arguments[file.flags]&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return changesLink
	}
	return file.effect
}

func (e effect) followsLinks() bool { return e == writes || e == changes }

func (m *monitor) checkPath(path string, e effect) verdict {
	real, exists := resolve(path, e.followsLinks())
	failsAnyway := exists && e == creates || !exists && (e == changes || e == changesLink)
	if real == "" || failsAnyway || m.policy.writable(real) {
		return verdict{}
	}
	return refuse("write to %s", real)
}

// pathOf is a path by which the monitor finds the file that the caller means.
func (c call) pathOf(file operand) (string, error) {
	fd, name := int32(unix.AT_FDCWD), ""
	if file.fd != none {
		fd = int32(c.arguments[file.fd])
	}
	if file.path != none && c.arguments[file.path] != 0 {
		data, err := c.read(c.arguments[file.path], unix.PathMax)
		if err != nil {
			return "", err
		}
		name = unix.ByteSliceToString(data)
	}
	if name == "" && fd == unix.AT_FDCWD {
		return "", unix.ENOENT
	}
	return c.locate(fd, name), nil
}

// ownPaths mean something else to each process. The values are in its folder of /proc.
var ownPaths = map[string]string{
	"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
}

func (c call) locate(fd int32, name string) string {
	for prefix, inProc := range ownPaths {
		if rest, found := strings.CutPrefix(name, prefix); found {
			return c.proc(inProc + rest)
		}
	}
	switch {
	case filepath.IsAbs(name):
		return name
	case fd == unix.AT_FDCWD:
		return c.proc("cwd/" + name)
	case name == "":
		return c.proc(fmt.Sprint("fd/", fd))
	}
	return c.proc(fmt.Sprint("fd/", fd, "/", name))
}

// resolve returns a path with no links in it. That is empty for a missing folder, and for what has no name, such as a pipe.
func resolve(path string, follow bool) (real string, exists bool) {
	flags := unix.O_NOFOLLOW
	if follow {
		flags = 0
	}
	real, err := nameOf(path, flags)
	if !errors.Is(err, unix.ENOENT) {
		return real, true
	}
	folder, name := filepath.Split(strings.TrimRight(path, "/"))
	if real, _ = nameOf(folder, 0); real == "" {
		return "", false
	}
	return filepath.Join(real, name), false
}

// nameOf asks the kernel, which alone can follow the links in /proc.
func nameOf(path string, flags int) (string, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	name, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil || !filepath.IsAbs(name) || strings.HasSuffix(name, " (deleted)") {
		return "", err
	}
	return name, nil
}

func (f Files) writable(path string) bool {
	depth := deepest(f.Write, path)
	return depth > 0 && depth >= deepest(f.Protect, path)
}

// deepest is the length of the longest of these folders that holds the path, or 0 if none does.
func deepest(folders []string, path string) (length int) {
	for _, folder := range folders {
		folder, _ = resolve(folder, true)
		if relative, err := filepath.Rel(folder, path); err == nil && filepath.IsLocal(relative) {
			length = max(length, len(folder))
		}
	}
	return length
}
