// Package disk holds the files that outlive a process: a host's, and a persistent volume's. It remembers who has changed each.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// Disk is the files of one host, or of one volume that is attached to nodes.
type Disk struct {
	name  string
	files *shell.Memory

	mu sync.Mutex
	// volumes has the folders that hold pods' data, each with the name of its PersistentVolume if it has one.
	volumes map[string]string
	touches map[string][]wire.Touch
	// unsettled has the files whose last touch lacks its digest, which is not worth taking at each line of a workload's log.
	unsettled map[string]bool
	digests   map[string]digest
}

// New keeps account of a host's or a volume's files.
func New(name string, files *shell.Memory) *Disk {
	return &Disk{
		name: name, files: files,
		volumes: map[string]string{}, touches: map[string][]wire.Touch{}, unsettled: map[string]bool{}, digests: map[string]digest{},
	}
}

// Memory is the files themselves, for what a node's own processes write.
func (d *Disk) Memory() *shell.Memory { return d.files }

var acts atomic.Int64

// NextAct numbers a command.
func NextAct() int64 { return acts.Add(1) }

// Keep marks a folder as holding pods' data.
func (d *Disk) Keep(folder, volume string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.volumes[folder] == "" {
		d.volumes[folder] = volume
	}
}

// Reset is what a new machine with the old one's volumes has.
func (d *Disk) Reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files.Reset(func(name string) bool {
		_, kept := d.volumeOf(name)
		return kept
	})
}

func (d *Disk) volumeOf(name string) (volume string, inVolume bool) {
	// The innermost folder comes last.
	for _, folder := range slices.Sorted(maps.Keys(d.volumes)) {
		if fixture.Within(name, folder) {
			inVolume = true
			if d.volumes[folder] != "" {
				volume = d.volumes[folder]
			}
		}
	}
	return volume, inVolume
}

// As is the files for one writer.
func (d *Disk) As(writer wire.Writer) shell.FS { return signed{d.files, d, writer} }

// Touch notes that a writer is about to change a file.
func (d *Disk) Touch(writer wire.Writer, verb, name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	touches := d.touches[name]
	if len(touches) == 0 || touches[len(touches)-1].Writer != writer {
		d.settle(name)
		touches = append(touches, wire.Touch{Writer: writer, Found: d.digest(name)})
	}
	touches[len(touches)-1].Verb = verb
	d.touches[name], d.unsettled[name] = touches, true
}

// done takes a command's result at once, since a service such as etcd may write next and leaves no touch.
func (d *Disk) done(writer wire.Writer, name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if writer.Act != 0 {
		d.settle(name)
	}
}

func (d *Disk) settle(name string) {
	if touches := d.touches[name]; d.unsettled[name] {
		delete(d.unsettled, name)
		delete(d.digests, name)
		touches[len(touches)-1].Left = d.digest(name)
	}
}

// signed notes each change under its writer's name.
type signed struct {
	shell.FS
	disk   *Disk
	writer wire.Writer
}

func (s signed) change(verb, name string, apply func() error) error {
	if info, err := s.Stat(name); err == nil && !info.IsDir() {
		s.disk.Touch(s.writer, verb, name)
		defer s.disk.done(s.writer, name)
	}
	return apply()
}

func (s signed) Remove(name string) error {
	return s.change("remove", name, func() error { return s.FS.Remove(name) })
}

func (s signed) Chmod(name string, mode fs.FileMode) error {
	return s.change("chmod", name, func() error { return s.FS.Chmod(name, mode) })
}

func (s signed) Create(name string, appending bool) (io.WriteCloser, error) {
	s.disk.Touch(s.writer, "write", name)
	file, err := s.FS.Create(name, appending)
	if err != nil {
		s.disk.done(s.writer, name)
		return nil, err
	}
	return signedFile{file, s, name}, nil
}

type signedFile struct {
	file io.WriteCloser
	signed
	name string
}

func (f signedFile) Write(data []byte) (int, error) {
	// Somebody else may have had a turn since the file was opened.
	f.disk.Touch(f.writer, "write", f.name)
	return f.file.Write(data)
}

func (f signedFile) Reserve(bytes int64) error {
	f.disk.Touch(f.writer, "write", f.name)
	return shell.Grow(f.file, bytes)
}

func (f signedFile) Close() error {
	defer f.disk.done(f.writer, f.name)
	return f.file.Close()
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) }
