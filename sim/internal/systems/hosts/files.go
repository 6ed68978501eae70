package hosts

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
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
	writer  wire.Writer
}

// files is the host's files for one command of the session.
func (s session) files(argv []string) recordedFiles {
	writer := wire.Writer{Act: disk.NextAct(), Operator: s.login != "", Masked: s.masked.Load()}
	writer.Upkeep = len(argv) > 0 && path.Base(argv[0]) == "etcdutl" && slices.Contains(argv, "defrag")
	return recordedFiles{s.host.Disk.As(writer), s, writer}
}

func (r recordedFiles) For(argv []string) shell.FS { return r.session.files(argv) }

func (r recordedFiles) NoteUmask() { r.session.masked.Store(true) }

func (r recordedFiles) NoteOwner(name, owner string) {
	r.session.host.Disk.Touch(r.writer, "chown", name)
	r.session.host.owners.Store(name, owner)
	r.record("chown", name, nil)
}

func (r recordedFiles) record(verb, name string, err error) { r.recordOf("", verb, name, err) }

// recordOf is record for a write that may destroy the data of a running member.
func (r recordedFiles) recordOf(member, verb, name string, err error) {
	if err == nil && !strings.HasPrefix(name, "/tmp/") {
		r.session.record(record.Record{Verb: verb, Resource: "file", Name: name, Member: member, Summary: verb + " " + name})
	}
}

// runningOwner is the etcd member that is using a file, if any is.
func (r recordedFiles) runningOwner(name string) string {
	member, running := r.session.host.memberOf(name)
	if _, err := r.Stat(name); err != nil || !running {
		return ""
	}
	return member
}

func (r recordedFiles) Create(name string, appending bool) (io.WriteCloser, error) {
	member := r.runningOwner(name)
	// A redirection belongs to its shell, which may have set a umask since it began.
	r.writer.Masked = r.session.masked.Load()
	file, err := r.session.host.Disk.As(r.writer).Create(name, appending)
	r.recordOf(member, "write", name, err)
	return file, err
}

func (r recordedFiles) Remove(name string) error {
	info, err := r.Stat(name)
	if err != nil {
		return err
	}
	member := r.runningOwner(name)
	err = r.FS.Remove(name)
	if !info.IsDir() {
		r.session.host.owners.Delete(name)
		r.recordOf(member, "remove", name, err)
	}
	return err
}

func (r recordedFiles) Chmod(name string, mode fs.FileMode) error {
	err := r.FS.Chmod(name, mode)
	r.record("chmod", name, err)
	return err
}
