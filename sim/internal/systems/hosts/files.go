package hosts

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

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
	user    string
	writer  wire.Writer
}

// files is the host's files for one command of the session's own user.
func (s session) files(argv []string) recordedFiles {
	writer := wire.Writer{Act: disk.NextAct(), Operator: s.login != ""}
	writer.Upkeep = len(argv) > 0 && path.Base(argv[0]) == "etcdutl" && slices.Contains(argv, "defrag")
	return recordedFiles{s.host.Disk.As(writer), s, cmp.Or(s.login, shell.Root.User), writer}
}

func (r recordedFiles) For(user string, argv []string) shell.FS {
	files := r.session.files(argv)
	files.user = user
	return files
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

// noteReadOnly is for a change that the user may make. Only a file that the simulator serves, such as a log, still refuses it.
func (r recordedFiles) noteReadOnly(name string, err error) {
	if errors.Is(err, syscall.EACCES) {
		r.session.limit(record.RefusedChange, "changing "+name+" is not modelled on "+r.session.host.Name)
	}
}

func (r recordedFiles) Create(name string, appending bool) (io.WriteCloser, error) {
	isNew, err := r.mayCreate(name)
	if err != nil {
		return nil, err
	}
	member := r.runningOwner(name)
	file, err := r.FS.Create(name, appending)
	r.noteReadOnly(name, err)
	if err == nil && isNew {
		r.claim(name)
	}
	r.recordOf(member, "write", name, err)
	return file, err
}

func (r recordedFiles) Remove(name string) error {
	info, err := r.Stat(name)
	if err != nil {
		return err
	}
	if err := r.mayRemove(name); err != nil {
		return err
	}
	// The record comes first, since a removed manifest has stopped its pod by the time that Remove returns.
	if !info.IsDir() && r.session.host.Files.CanRemove(name) {
		r.recordOf(r.runningOwner(name), "remove", name, nil)
	}
	err = r.FS.Remove(name)
	r.noteReadOnly(name, err)
	if err == nil {
		r.session.host.owners.Delete(name)
	}
	return err
}

func (r recordedFiles) Chmod(name string, mode fs.FileMode) error {
	if err := r.mayChange(name); err != nil {
		return err
	}
	err := r.FS.Chmod(name, mode)
	r.record("chmod", name, err)
	return err
}
