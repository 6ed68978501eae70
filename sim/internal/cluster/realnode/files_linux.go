package realnode

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

var (
	// configuration is what a State always lists.
	configuration = strings.Fields(`/etc /home /opt /root /srv /usr/local /var/spool /var/lib/kubelet/config.yaml
		/var/lib/kubelet/kubeadm-flags.env /usr/bin/containerd /usr/bin/crictl /usr/bin/kubeadm /usr/bin/kubectl /usr/bin/kubelet
		/usr/lib/systemd/system/containerd.service`)
	// scratch is no part of the node's state: the kernel's files, what tools keep for themselves, and the links that enable units.
	scratch = regexp.MustCompile(`^/(proc|sys|dev|run|var/cache|var/lib/sudo|relapse)(/|$)|^/tmp/ansible|^/var/tmp/ansible|^/tmp/sh-thd|` +
		`/(\.ansible|\.ansible_async|\.cache|\.kube/cache|__pycache__)(/|$)|/\.(bash_history|lesshst|sudo_as_admin_successful|pwd\.lock)$|` +
		`^/etc/systemd/system/[^/]+\.wants(/|$)`)
	// unlisted changes by itself, or is too much to compare. A session's writes there are still recorded.
	unlisted = strings.Fields("/etc/alternatives /etc/ssl/certs /var/log /var/lib/containerd /var/lib/kubelet/pods /var/lib/kubelet/pki")
)

// largeFile is the size from which a file goes by its size and its time.
const largeFile = 1 << 20

// files reads the node's configuration, and the files that sessions have made anywhere else.
type files struct {
	made sync.Map
	// originals has each installed file that a session was about to change, as it was until then.
	originals sync.Map
}

// keepOriginal lets an installed file be compared, although there are too many of them to list.
func (f *files) keepOriginal(name, folder string) {
	if !fixture.Within(name, folder) || f.lists(name) {
		return
	}
	if file, exists := readFile(name); exists && !file.Mode.IsDir() {
		f.originals.LoadOrStore(name, file)
	}
}

// altered says what has become of each installed file that is no longer as it was.
func (f *files) altered() map[string]string {
	altered := map[string]string{}
	for _, value := range f.originals.Range {
		was := value.(File)
		now, exists := readFile(was.Path)
		if !exists {
			altered[was.Path] = "removed"
		} else if now.Mode != was.Mode || now.Owner != was.Owner || !bytes.Equal(now.Content, was.Content) {
			altered[was.Path] = "changed"
		}
	}
	return altered
}

func (f *files) lists(name string) bool {
	_, made := f.made.Load(name)
	return (made || within(name, configuration)) && !within(name, unlisted)
}

func (f *files) list() []File {
	found := map[string]File{}
	add := func(name string) {
		if file, exists := readFile(name); exists {
			found[name] = file
		}
	}
	for _, root := range configuration {
		// A file that goes meanwhile is left out.
		_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && f.lists(name) && !scratch.MatchString(name) {
				add(name)
			} else if err == nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	}
	for key := range f.made.Range {
		// Its folders decide who can read it.
		for name := key.(string); name != "/" && f.lists(key.(string)) && found[name].Path == ""; name = filepath.Dir(name) {
			add(name)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

func readFile(name string) (file File, exists bool) {
	info, err := os.Lstat(name)
	if err != nil {
		return File{}, false
	}
	file = File{Path: name, Mode: info.Mode() & (fs.ModeDir | fs.ModePerm), Owner: ownerOf(info.Sys().(*syscall.Stat_t).Uid)}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(name) // It is as good as empty if it has just gone.
		// A link's own mode means nothing.
		file.Content, file.Mode = []byte("a link to "+target), 0o600
	case !info.Mode().IsRegular():
	case info.Size() >= largeFile:
		file.Content = fmt.Appendf(nil, "%d bytes, written at %d", info.Size(), info.ModTime().Unix())
	default:
		file.Content, err = os.ReadFile(name)
	}
	return file, err == nil
}

func ownerOf(uid uint32) string {
	if uid == 0 {
		return "root"
	}
	if account, err := user.LookupId(strconv.Itoa(int(uid))); err == nil {
		return account.Username
	}
	return strconv.Itoa(int(uid))
}

func changedSince(before, after []File) []File {
	return slices.DeleteFunc(after, func(now File) bool {
		at, found := slices.BinarySearchFunc(before, now.Path, func(was File, name string) int { return strings.Compare(was.Path, name) })
		return found && bytes.Equal(before[at].Content, now.Content)
	})
}
