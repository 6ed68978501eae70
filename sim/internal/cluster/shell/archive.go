package shell

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

func init() {
	register(map[string]Command{"tar": archive, "gzip": compress, "gunzip": compress, "zcat": compress})
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	// Writing to a buffer cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func gunzipped(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, errors.New("not in gzip format")
	}
	return io.ReadAll(io.LimitReader(r, Capacity))
}

func compress(_ context.Context, c *Call) error {
	o := c.Options()
	unpack, toStdout, keep := o.Bool("-d --decompress"), o.Bool("-c --stdout"), o.Bool("-k --keep")
	o.Ignore("-1 -9 -f -q -v")
	o.Lacks("-l -r -t")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	return c.eachFile(operands, func(name string, data []byte) error {
		var err error
		target := name + ".gz"
		if *unpack || path.Base(c.Name) != "gzip" {
			target = strings.TrimSuffix(name, ".gz")
			data, err = gunzipped(data)
		} else {
			data = gzipped(data)
		}
		switch {
		case err != nil:
			return err
		case *toStdout || name == "-" || path.Base(c.Name) == "zcat":
			return c.WriteFile("-", data)
		case target == name:
			return fmt.Errorf("%s: unknown suffix", name)
		}
		if err := c.WriteFile(target, data); err != nil || *keep {
			return err
		}
		return c.Shell.Files.Remove(c.Shell.Abs(name))
	})
}

func archive(_ context.Context, c *Call) error {
	if len(c.Args) > 0 && !strings.HasPrefix(c.Args[0], "-") {
		c.Args[0] = "-" + c.Args[0]
	}
	o := c.Options()
	create, extract, list := o.Bool("-c --create"), o.Bool("-x --extract"), o.Bool("-t --list")
	file, dir, zipped := o.String("-f --file", "-"), o.String("-C --directory", "."), o.Bool("-z --gzip")
	o.Ignore("-m -p -v --verbose --no-same-owner --no-same-permissions")
	o.Lacks("-J -O -P -T -h -j -k -r -u --exclude --strip-components --wildcards --remove-files")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	within := c.Shell
	within.Dir = c.Shell.Abs(*dir)
	if *create {
		data, err := pack(within, operands)
		if err != nil {
			return err
		}
		if *zipped {
			data = gzipped(data)
		}
		return c.WriteFile(*file, data)
	}
	if !*extract && !*list {
		return c.Fail(statusUsage, "You must specify one of the '-ctx' options")
	}
	if len(operands) > 0 {
		return c.NotModelled("choosing members of an archive")
	}
	data, err := c.ReadFile(*file)
	if err != nil {
		return err
	}
	if plain, err := gunzipped(data); err == nil {
		data = plain
	}
	return c.unpack(within, data, *list)
}

func pack(s Shell, roots []string) ([]byte, error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, root := range roots {
		start := s.Abs(root)
		err := Walk(s.Files, start, func(name string, info fs.FileInfo) error {
			header := &tar.Header{
				Name: strings.TrimPrefix(path.Join(root, name[len(start):]), "/"), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(),
			}
			if info.IsDir() {
				header.Name, header.Typeflag = header.Name+"/", tar.TypeDir
				return w.WriteHeader(header)
			}
			data, err := s.Files.ReadFile(name)
			if err != nil {
				return err
			}
			header.Size = int64(len(data))
			if err := w.WriteHeader(header); err != nil {
				return err
			}
			_, err = w.Write(data)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return packed.Bytes(), err
}

func (c *Call) unpack(s Shell, data []byte, onlyList bool) error {
	r := tar.NewReader(bytes.NewReader(data))
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		name := path.Join(s.Dir, path.Clean("/"+header.Name))
		switch {
		case onlyList:
			err = c.println(header.Name)
		case header.Typeflag == tar.TypeDir:
			err = s.Files.Mkdir(name)
		case header.Typeflag == tar.TypeReg:
			err = unpackFile(s.Files, name, header, r)
		default:
			err = c.NotModelled("a link or a device in an archive")
		}
		if err != nil {
			return err
		}
	}
}

func unpackFile(files FS, name string, header *tar.Header, content io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(content, Capacity))
	if err != nil {
		return err
	}
	if err := WriteFile(files, name, data); err != nil {
		return err
	}
	return files.Chmod(name, header.FileInfo().Mode().Perm())
}
