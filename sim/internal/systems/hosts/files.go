package hosts

import (
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// File is a file whose content lives elsewhere. Without Write or Remove, that is refused.
type File = shell.File

// Text is a file that cannot be changed.
func Text(content string) File { return shell.Text(content) }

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
	if isLog(name) {
		log := &mountedLog{whole: f.Read}
		f.Read = log.read
		h.mu.Lock()
		h.logs[name] = log
		h.mu.Unlock()
	}
	h.Files.Mount(name, f)
}

// recordedFiles records what a session does to files outside /tmp. Directories hold nothing of their own, and are not recorded.
type recordedFiles struct {
	shell.FS
	session session
}

func (r recordedFiles) record(verb, name string, err error) {
	if err == nil && !strings.HasPrefix(name, "/tmp/") {
		r.session.changed(verb, "file", name, verb+" "+name)
	}
}

func (r recordedFiles) Create(name string, appending bool) (io.WriteCloser, error) {
	file, err := r.FS.Create(name, appending)
	r.record("write", name, err)
	return file, err
}

func (r recordedFiles) Remove(name string) error {
	info, err := r.Stat(name)
	if err != nil {
		return err
	}
	err = r.FS.Remove(name)
	if !info.IsDir() {
		r.record("remove", name, err)
	}
	return err
}

func (r recordedFiles) Chmod(name string, mode fs.FileMode) error {
	err := r.FS.Chmod(name, mode)
	r.record("chmod", name, err)
	return err
}
