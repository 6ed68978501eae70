package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

// pipeFolder is the real folder in which the interpreter makes the named pipes of process substitution, and removes each when
// its command has ended. It exists only once a script may need it.
type pipeFolder string

func (s Shell) newPipeFolder() pipeFolder {
	// Within the run's folder, it is removed even if a session's background jobs never end.
	parent := os.Getenv(rundir.Variable)
	if s.inContainer {
		// A script does not come across it there, and it can be written even if the root cannot.
		parent = "/dev/shm"
	} else if parent == "" {
		parent = os.TempDir()
	}
	folder, _ := filepath.Abs(filepath.Join(parent, "pipes-"+rand.Text())) // The interpreter takes only an absolute name.
	return pipeFolder(folder)
}

// create leaves a failure for the interpreter to report when it needs a pipe.
func (f pipeFolder) create() { _ = os.Mkdir(string(f), 0o700) }

func (f pipeFolder) has(name string) bool {
	if f == "" || path.Clean(name) != name || path.Dir(name) != string(f) {
		return false
	}
	info, err := os.Lstat(name)
	return err == nil && info.Mode().Type() == os.ModeNamedPipe
}

// seekable copies a redirected file into a real one that has no name. head then leaves the rest of it for the next command.
func (f pipeFolder) seekable(content io.Reader) (*os.File, error) {
	f.create()
	file, err := os.CreateTemp(string(f), "input-")
	if err != nil {
		return nil, err
	}
	removeErr := os.Remove(file.Name())
	_, copyErr := io.Copy(file, content)
	_, seekErr := file.Seek(0, io.SeekStart)
	if err := errors.Join(removeErr, copyErr, seekErr); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// drain gives a command such as >(sort) a moment to print, after the script that fed it has ended.
func (f pipeFolder) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for {
		if pipes, _ := os.ReadDir(string(f)); len(pipes) == 0 || !poll.Pause(ctx, time.Millisecond) {
			return
		}
	}
}

// remove first releases each command that still waits for the other end of its pipe.
func (f pipeFolder) remove() {
	pipes, _ := os.ReadDir(string(f)) // Without a folder there are none.
	for _, pipe := range pipes {
		if end, err := os.OpenFile(path.Join(string(f), pipe.Name()), os.O_RDWR|syscall.O_NONBLOCK, 0); err == nil {
			end.Close()
		}
	}
	_ = os.RemoveAll(string(f)) // The run's folder goes in any case.
}

// readerHasGone reports whether output is a pipe that nothing reads any more.
func readerHasGone(output io.Writer) (gone bool) {
	file, ok := output.(*os.File)
	if !ok {
		return false
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // A closed file fails at the next write.
		events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		_, _ = unix.Poll(events, 0)
		gone = events[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
	})
	return gone
}
