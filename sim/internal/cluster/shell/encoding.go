package shell

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"path"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

func init() {
	register(map[string]Command{
		"base64": encodeBase64, "md5sum": checksum(md5.New), "sha1sum": checksum(sha1.New), "sha256sum": checksum(sha256.New),
		"cmp": compare, "diff": compare,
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
