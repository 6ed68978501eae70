package shell

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// This file shows reserved bytes to the machine's programs, as the hole of a sparse file.

// sizeOnly are the programs that never read a file's content. Any other would work through gigabytes of zeros.
var sizeOnly = strings.Fields("chmod du find ls mkdir mktemp mv readlink realpath rm rmdir stat touch truncate")

// showReserved decides what the program sees of the staged files' reserved bytes.
func (in *invocation) showReserved() {
	for _, name := range names(in.scratch.staged) {
		file := in.scratch.staged[name]
		switch {
		case file.reserved == 0:
		case slices.Contains(sizeOnly, in.name):
			in.scratch.sparse = true
			in.scratch.beforeHole = max(in.scratch.beforeHole, len(file.data))
		default:
			in.Omits("the content of " + name + ", which is mostly a size,")
			file.reserved = 0
			in.scratch.staged[name] = file
		}
	}
	if in.scratch.sparse && in.name == "du" {
		in.Args = slices.Insert(in.Args, 0, "--apparent-size")
	}
}

// hasHole reports whether most of a large file takes no room.
func hasHole(file fs.FileInfo) bool {
	const block = 512
	return file.Size() >= leastReserved && int64(file.Sys().(*syscall.Stat_t).Blocks)*block < file.Size()/2 //nolint:unconvert // By platform.
}

// readSparse reads a file that the program may have moved or cut short.
func (s *scratch) readSparse(real string, size int64) (data []byte, reserved int64, err error) {
	file, err := os.Open(real)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	data, err = io.ReadAll(io.LimitReader(file, int64(s.beforeHole)))
	data = bytes.TrimRight(data, "\x00")
	return data, size - int64(len(data)), err
}

// releaseMoved empties each large file that the program has taken away, so that there is room for it under its new name.
func (s *scratch) releaseMoved(left map[string]snapshot) error {
	for name, file := range left {
		if file.reserved > 0 && s.staged[name].reserved == 0 {
			return s.emptyMissing(left)
		}
	}
	return nil
}

func (s *scratch) emptyMissing(left map[string]snapshot) error {
	for name, file := range s.staged {
		if _, kept := left[name]; !kept && file.reserved > 0 {
			if err := WriteFile(s.files, name, file.data); err != nil {
				return err
			}
		}
	}
	return nil
}
