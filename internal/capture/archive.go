package capture

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/mikelolasagasti/xz"
)

// entry is a regular file of a folder or an archive.
type entry struct {
	// name has slashes, and is as the archive spells it.
	name     string
	size     int64
	modified time.Time
	open     func() (io.ReadCloser, error)
}

var errCutShort = errors.New("it is cut short")

// walk visits each file of a folder or an archive, which is recognised by its content. It gives any other file to plain.
func walk(source string, visit func(entry) error, plain func(io.Reader) error) error {
	info, err := os.Stat(source)
	if err != nil {
		return errors.Unwrap(err)
	}
	if info.IsDir() {
		return walkFolder(source, visit)
	}
	file, err := os.Open(source)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	stream := bufio.NewReaderSize(file, 1<<16)
	magic, _ := stream.Peek(6) // A shorter file is no archive.
	var unpacked io.Reader
	switch {
	case bytes.HasPrefix(magic, []byte("PK")):
		return walkZip(file, info.Size(), visit)
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		unpacked, err = gzip.NewReader(stream)
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ")):
		unpacked, err = xz.NewReader(stream, 0)
	}
	if err != nil {
		return damaged(err)
	}
	if unpacked != nil {
		stream = bufio.NewReaderSize(unpacked, 1<<16)
	}
	head, err := stream.Peek(262)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return damaged(err)
	case len(bytes.Trim(head, "\x00 \r\n")) == 0:
		return errors.New("it is empty")
	case bytes.HasSuffix(head, []byte("ustar")):
		return damaged(walkTar(stream, visit))
	}
	return damaged(plain(stream))
}

// damaged puts the errors of the decompressors in plain words.
func damaged(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, xz.ErrBuf) {
		return errCutShort
	}
	return err
}

func walkFolder(folder string, visit func(entry) error) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer root.Close()
	// The folder's own name is a part of the layout when it is cluster-resources, for example.
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	return fs.WalkDir(root.FS(), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		open := func() (io.ReadCloser, error) { return root.Open(name) }
		return visit(entry{path.Join(filepath.Base(absolute), name), info.Size(), info.ModTime(), open})
	})
}

func walkZip(file io.ReaderAt, size int64, visit func(entry) error) error {
	archive, err := zip.NewReader(file, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return fmt.Errorf("it is cut short or damaged: %w", err)
	}
	for _, f := range archive.File {
		if !f.Mode().IsRegular() {
			continue
		}
		if err := visit(entry{f.Name, int64(min(f.UncompressedSize64, mostBytes+1)), f.Modified, f.Open}); err != nil {
			return err
		}
	}
	return nil
}

func walkTar(stream io.Reader, visit func(entry) error) error {
	watched := &endWatcher{Reader: stream}
	archive := tar.NewReader(watched)
	open := func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if err := visit(entry{header.Name, header.Size, header.ModTime, open}); err != nil {
			return err
		}
	}
	if watched.starved {
		return errCutShort
	}
	// A compressed stream has its checksum at the very end, after some padding.
	_, err := io.Copy(io.Discard, io.LimitReader(stream, 1<<20))
	return err
}

// endWatcher notices a tar archive that stops between two files, which package tar takes for a proper end.
type endWatcher struct {
	io.Reader
	starved bool
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.starved = n == 0 && errors.Is(err, io.EOF)
	return n, err
}
