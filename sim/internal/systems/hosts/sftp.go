package hosts

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"syscall"

	"github.com/gliderlabs/ssh"
	"github.com/pkg/sftp"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// serveFiles is the SFTP subsystem, which scp, sftp and rsync use.
func (h *Host) serveFiles(conn ssh.Session) {
	files := fileServer{h.open(conn).files(nil)}
	handlers := sftp.Handlers{FileGet: files, FilePut: files, FileCmd: files, FileList: files}
	server := sftp.NewRequestServer(conn, handlers, sftp.WithStartDirectory(h.makeHome(files.files.user)))
	_ = server.Serve() // It ends with an error when the client leaves.
}

type fileServer struct{ files recordedFiles }

func (s fileServer) notModelled(what string) error {
	s.files.session.limit(record.RefusedChange, what+" is not modelled on "+s.files.session.host.Name)
	return sftp.ErrSSHFxOpUnsupported
}

func (s fileServer) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	data, err := s.files.ReadFile(r.Filepath)
	return bytes.NewReader(data), err
}

func (s fileServer) Filewrite(r *sftp.Request) (io.WriterAt, error) {
	u := &upload{}
	if !r.Pflags().Trunc {
		u.data, _ = s.files.ReadFile(r.Filepath) // A new file has no old content.
	}
	_, missing := s.files.Stat(r.Filepath)
	var err error
	u.file, err = s.files.Create(r.Filepath, false)
	// OpenSSH gives a new file's mode as the only attribute. The library drops the flags that would say so.
	if err == nil && missing != nil && len(r.Attrs) == 4 {
		const umask = 0o022
		err = s.files.FS.Chmod(r.Filepath, fs.FileMode(binary.BigEndian.Uint32(r.Attrs)).Perm()&^umask)
	}
	return u, err
}

// upload gathers a file's parts, which arrive in any order.
type upload struct {
	mu   sync.Mutex
	data []byte
	file io.WriteCloser
}

func (u *upload) WriteAt(part []byte, offset int64) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if offset < 0 || offset > int64(shell.Capacity-len(part)) {
		return 0, syscall.ENOSPC
	}
	if missing := int(offset) + len(part) - len(u.data); missing > 0 {
		u.data = append(u.data, make([]byte, missing)...)
	}
	return copy(u.data[offset:], part), nil
}

func (u *upload) Close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	_, err := u.file.Write(u.data)
	return errors.Join(err, u.file.Close())
}

func (s fileServer) Filecmd(r *sftp.Request) error {
	switch r.Method {
	case "Mkdir":
		return s.files.Mkdir(r.Filepath)
	case "Remove", "Rmdir":
		return s.files.Remove(r.Filepath)
	case "Setstat":
		if r.AttrFlags().UidGid {
			return s.notModelled("the owner of a file")
		}
		if r.AttrFlags().Acmodtime {
			if err := s.files.Chtimes(r.Filepath, r.Attributes().ModTime()); err != nil {
				return err
			}
		}
		if !r.AttrFlags().Permissions {
			return nil
		}
		return s.files.Chmod(r.Filepath, r.Attributes().FileMode().Perm())
	case "Rename":
		if strings.HasPrefix(r.Target+"/", strings.TrimSuffix(r.Filepath, "/")+"/") {
			return syscall.EINVAL
		}
		if err := shell.Copy(s.files, r.Filepath, s.files, r.Target); err != nil {
			return err
		}
		return shell.RemoveAll(s.files, r.Filepath)
	}
	return s.notModelled("SFTP's " + r.Method)
}

func (s fileServer) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	if r.Method == "Stat" {
		info, err := s.files.Stat(r.Filepath)
		return listing{info}, err
	}
	entries, err := s.files.ReadDir(r.Filepath)
	var found listing
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			found = append(found, info)
		}
	}
	return found, err
}

type listing []fs.FileInfo

func (l listing) ListAt(into []fs.FileInfo, offset int64) (int, error) {
	if offset >= int64(len(l)) {
		return 0, io.EOF
	}
	return copy(into, l[offset:]), nil
}
