package shell

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

func init() {
	register(map[string]Command{
		"base64": encodeBase64, "md5sum": checksum(md5.New), "sha1sum": checksum(sha1.New), "sha256sum": checksum(sha256.New),
		"cmp": compare, "diff": compare, "tar": archive, "gzip": compress, "gunzip": compress, "zcat": compress,
	})
}

func encodeBase64(_ context.Context, c *Call) error {
	o := c.Options()
	decode, width := o.Bool("-d --decode"), o.Int("-w --wrap", 76)
	o.Lacks("-i --ignore-garbage")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	data, err := c.ReadFile(orStdin(operands)[0])
	if err != nil {
		return err
	}
	if *decode {
		decoded, err := base64.StdEncoding.AppendDecode(nil, data)
		if err != nil {
			return errors.New("invalid input")
		}
		return c.WriteFile("-", decoded)
	}
	encoded := base64.StdEncoding.AppendEncode(nil, data)
	if *width <= 0 {
		return c.WriteFile("-", encoded)
	}
	for line := range slices.Chunk(encoded, *width) {
		fmt.Fprintf(c.Stdout, "%s\n", line)
	}
	return nil
}

func checksum(algorithm func() hash.Hash) Command {
	return func(_ context.Context, c *Call) error {
		o := c.Options()
		o.Lacks("-b -c -t --check --tag")
		operands, err := o.Parse()
		if err != nil {
			return err
		}
		return c.eachFile(operands, func(name string, data []byte) error {
			sum := algorithm()
			sum.Write(data)
			return c.println(fmt.Sprintf("%x  %s", sum.Sum(nil), name))
		})
	}
}

// compare is cmp and diff, which always uses the unified format.
func compare(_ context.Context, c *Call) error {
	o := c.Options()
	brief, silent := o.Bool("-q --brief"), o.Bool("-s --silent --quiet")
	o.Ignore("-u --unified --color")
	o.Lacks("-B -N -U -b -c -i -l -r -w -y --recursive")
	names, err := o.Parse()
	if err != nil {
		return err
	}
	if len(names) != 2 {
		return c.Fail(statusUsage, "missing operand")
	}
	a, errA := c.ReadFile(names[0])
	b, errB := c.ReadFile(names[1])
	if err := errors.Join(errA, errB); err != nil {
		return c.Fail(statusUsage, "%v", err)
	}
	switch {
	case bytes.Equal(a, b):
		return nil
	case *silent:
	case *brief || path.Base(c.Name) == "cmp":
		fmt.Fprintf(c.Stdout, "Files %s and %s differ\n", names[0], names[1])
	default:
		_ = difflib.WriteUnifiedDiff(c.Stdout, difflib.UnifiedDiff{ // The status is what counts if the reader has gone.
			A: slices.Collect(strings.Lines(string(a))), B: slices.Collect(strings.Lines(string(b))),
			FromFile: names[0], ToFile: names[1], Context: 3,
		})
	}
	return Exit(1)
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
