package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

// This file lets a file take gigabytes of a disk and no memory. Those bytes are reserved: they count, and cannot be read.

func init() { register(map[string]Command{"fallocate": fallocate, "dd": dd}) }

const (
	defaultSpace = 20 << 30
	// leastReserved is the size from which zeros are reserved instead of written.
	leastReserved = 1 << 20
)

// Space is the room on one disk. Several Memories can share it, as a node's host and its containers do.
type Space struct {
	size, used atomic.Int64
	watcher    atomic.Pointer[func()]
}

// Size is in bytes.
func (s *Space) Size() int64 { return s.size.Load() }

// Used counts a deleted file's reserved bytes for as long as the file is open. It leaves out mounted files.
func (s *Space) Used() int64 { return s.used.Load() }

// Resize leaves the files as they are, even if they no longer fit.
func (s *Space) Resize(size int64) { s.size.Store(size) }

// Watch has reserved called after each reservation.
func (s *Space) Watch(reserved func()) { s.watcher.Store(&reserved) }

func (s *Space) free() int64 { return max(0, s.Size()-s.Used()) }

// Space is the disk that the files are on.
func (m *Memory) Space() *Space { return m.space }

// Used is what these files take of their Space.
func (m *Memory) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return int64(m.used) + m.reserved
}

// empty gives back a file's room. The caller holds the lock.
func (t *tree) empty(n *node) {
	t.used -= len(n.data)
	t.space.used.Add(-int64(len(n.data)))
	n.data = nil
	if !n.deleted || n.writers == 0 {
		t.reserve(n, -n.reserved)
	}
}

func (t *tree) reserve(n *node, bytes int64) {
	n.reserved += bytes
	t.reserved += bytes
	t.space.used.Add(bytes)
}

// Reserver is an open file that can grow without content.
type Reserver interface {
	// Reserve takes as many of the bytes as the disk has, and fails if that is not all.
	Reserve(bytes int64) error
}

func (w *memoryWriter) Reserve(bytes int64) error {
	w.mu.Lock()
	taken := min(bytes, w.space.free())
	w.reserve(w.file, taken)
	w.mu.Unlock()
	if watcher := w.space.watcher.Load(); watcher != nil {
		(*watcher)()
	}
	if taken < bytes {
		return syscall.ENOSPC
	}
	return nil
}

// Reserved is the part of a file's size that has no content.
func Reserved(file fs.FileInfo) int64 {
	own, _ := file.(info)
	return own.reserved
}

// Grow adds zeros to an open file.
func Grow(file io.Writer, bytes int64) error {
	if bytes < leastReserved {
		_, err := file.Write(make([]byte, bytes))
		return err
	}
	if reserver, ok := file.(Reserver); ok {
		return reserver.Reserve(bytes)
	}
	return errors.ErrUnsupported
}

func growFile(files FS, name string, bytes int64, appending bool) error {
	file, err := files.Create(name, appending)
	if err != nil {
		return err
	}
	return errors.Join(Grow(file, bytes), file.Close())
}

// mostBytes keeps sums and products of sizes from overflowing.
const mostBytes = 1 << 50

var sizeWithUnit = regexp.MustCompile(`^(\d+)(?:([kKMGT])(iB|B)?)?$`)

// ParseSize reads a size as coreutils do: 1K and 1KiB are 1024 bytes, and 1KB is 1000.
func ParseSize(written string) (bytes int64, ok bool) {
	parts := sizeWithUnit.FindStringSubmatch(strings.TrimSpace(written))
	if parts == nil {
		return 0, false
	}
	bytes, err := strconv.ParseInt(parts[1], 10, 64)
	base := int64(1024)
	if parts[3] == "B" {
		base = 1000
	}
	for range strings.Index(" KMGT", strings.ToUpper(parts[2])) {
		bytes = min(bytes, mostBytes) * base
	}
	return bytes, err == nil && bytes <= mostBytes
}

func fallocate(_ context.Context, c *Call) error {
	o := c.Options()
	length, offset := o.String("-l --length", ""), o.String("-o --offset", "0")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	bytes, validLength := ParseSize(*length)
	start, validOffset := ParseSize(*offset)
	switch {
	case len(operands) != 1:
		return errors.New("no filename specified")
	case !validLength || bytes == 0:
		return errors.New("invalid length value specified")
	case !validOffset:
		return errors.New("invalid offset value specified")
	}
	name, missing := c.Shell.Abs(operands[0]), start+bytes
	if file, err := c.Shell.Files.Stat(name); err == nil {
		missing -= file.Size()
	}
	if missing <= 0 {
		return nil
	}
	return c.growthError("fallocate failed", growFile(c.Shell.Files, name, missing, true))
}

func (c *Call) growthError(doing string, err error) error {
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return c.NotModelled("a large file in this place")
	case errors.Is(err, syscall.ENOSPC):
		return c.Fail(1, "%s: %s", doing, reason(syscall.ENOSPC))
	}
	return err
}

// dd only fills a file with zeros.
func dd(_ context.Context, c *Call) error {
	given := map[string]string{"bs": "512", "count": strconv.Itoa(mostBytes)}
	for _, arg := range c.Args {
		key, value, _ := strings.Cut(arg, "=")
		switch {
		case key == "of", key == "bs", key == "count", arg == "if=/dev/zero", arg == "status=none", arg == "oflag=append", arg == "conv=notrunc":
			given[key] = value
		case arg != "conv=fsync" && arg != "conv=fdatasync":
			return c.Unknown(arg)
		}
	}
	block, validBlock := ParseSize(given["bs"])
	count, validCount := ParseSize(given["count"])
	appending := given["conv"] != ""
	if given["if"] == "" || given["of"] == "" || !validBlock || !validCount || block == 0 || appending && given["oflag"] == "" {
		return c.NotModelled("dd for anything but filling a file from /dev/zero")
	}
	name := c.Shell.Abs(given["of"])
	if strings.HasPrefix(name, "/dev/") {
		return c.NotModelled("dd to a device")
	}
	err := growFile(c.Shell.Files, name, min(count, mostBytes/block)*block, appending)
	if err == nil && given["status"] == "" {
		fmt.Fprintf(c.Stderr, "%d+0 records in\n%[1]d+0 records out\n", count)
	}
	return c.growthError("error writing '"+given["of"]+"'", err)
}
