package hosts

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

var logFolders = []string{"/var/log", "/var/vcap/sys/log"}

func isLog(name string) bool {
	return slices.ContainsFunc(logFolders, func(folder string) bool { return strings.HasPrefix(name, folder+"/") })
}

// rotation hides the part of a log that was there when it was rotated. The log itself belongs to its component.
type rotation struct{ end atomic.Pointer[[]byte] }

// note remembers how the log ends. That is enough to find the place again in a log that drops its oldest lines.
func (r *rotation) note(log []byte) {
	const enough = 1 << 10
	r.end.Store(new(bytes.Clone(log[max(0, len(log)-enough):])))
}

func (r *rotation) since(log []byte) []byte {
	end := r.end.Load()
	if end == nil {
		return log
	}
	if _, newer, found := bytes.Cut(log, *end); found {
		return newer
	}
	return log
}

// mountedLog is a component's log, as a file of the host.
type mountedLog struct {
	rotation
	whole func() ([]byte, error)
}

func (l *mountedLog) read() ([]byte, error) {
	log, err := l.whole()
	return l.since(log), err
}

// RotateLogs empties the host's journal and its log files.
func (h *Host) RotateLogs() error {
	for _, service := range h.Services() {
		if service.Log != nil {
			own, _ := service.Log() // A log that cannot be read is empty.
			service.rotation.note(own)
		}
	}
	for _, folder := range logFolders {
		if err := shell.Walk(h.Files, folder, h.rotateFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (h *Host) rotateFile(name string, info fs.FileInfo) error {
	if info.IsDir() {
		return nil
	}
	h.mu.Lock()
	mounted := h.logs[name]
	h.mu.Unlock()
	if mounted != nil {
		log, _ := mounted.whole() // A log that cannot be read is empty.
		mounted.note(log)
		return nil
	}
	file, err := h.Files.Create(name, false)
	if err != nil {
		return err
	}
	return file.Close()
}
