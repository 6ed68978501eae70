package shell

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

func init() { register(map[string]Command{"ls": ls, "stat": stat, "du": du}) }

// Human is a size as ls -h and df -h print it.
func Human(size int64) string {
	value, unit := float64(size), ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	if value < 10 && unit != "" {
		return fmt.Sprintf("%.1f%s", value, unit)
	}
	return fmt.Sprintf("%.0f%s", value, unit)
}

type listing struct {
	long, all, human, itself, byTime, bySize, reverse *bool
}

func ls(_ context.Context, c *Call) error {
	o := c.Options()
	l := listing{
		long: o.Bool("-l -n"), all: o.Bool("-a -A --all --almost-all"), human: o.Bool("-h --human-readable"),
		itself: o.Bool("-d --directory"), byTime: o.Bool("-t"), bySize: o.Bool("-S"), reverse: o.Bool("-r --reverse"),
	}
	recursive := o.Bool("-R --recursive")
	o.Ignore("-1 -L -H --color")
	o.Lacks("-C -F -Z -c -g -i -m -o -p -s -u -v -x --full-time --sort --time-style")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		operands = []string{"."}
	}
	var list func(name string) error
	list = func(name string) error {
		found, err := c.Shell.Files.Stat(c.Shell.Abs(name))
		if err != nil {
			return c.Fail(statusUsage, "cannot access '%s': %s", name, reason(err))
		}
		if !found.IsDir() || *l.itself {
			return c.println(l.line(name, found))
		}
		entries, err := l.entries(c.Shell, name)
		if err != nil {
			return err
		}
		if len(operands) > 1 || *recursive {
			fmt.Fprintf(c.Stdout, "%s:\n", name)
		}
		if *l.long {
			fmt.Fprintln(c.Stdout, "total", 4*len(entries))
		}
		for _, entry := range entries {
			fmt.Fprintln(c.Stdout, l.line(entry.Name(), entry))
		}
		for _, entry := range entries {
			if *recursive && entry.IsDir() {
				fmt.Fprintln(c.Stdout)
				_ = list(path.Join(name, entry.Name())) // It has said what went wrong.
			}
		}
		return nil
	}
	return c.each(operands, list)
}

func (l listing) entries(s Shell, dir string) ([]fs.FileInfo, error) {
	entries, err := s.Files.ReadDir(s.Abs(dir))
	if err != nil {
		return nil, err
	}
	var shown []fs.FileInfo
	for _, entry := range entries {
		found, err := entry.Info()
		if err == nil && (*l.all || !strings.HasPrefix(entry.Name(), ".")) {
			shown = append(shown, found)
		}
	}
	switch {
	case *l.byTime:
		slices.SortStableFunc(shown, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	case *l.bySize:
		slices.SortStableFunc(shown, func(a, b fs.FileInfo) int { return cmp.Compare(b.Size(), a.Size()) })
	}
	if *l.reverse {
		slices.Reverse(shown)
	}
	return shown, nil
}

func (l listing) line(name string, file fs.FileInfo) string {
	if !*l.long {
		return name
	}
	size := strconv.FormatInt(file.Size(), 10)
	if *l.human {
		size = Human(file.Size())
	}
	return fmt.Sprintf("%s 1 root root %8s %s %s", file.Mode(), size, file.ModTime().UTC().Format("Jan _2 15:04"), name)
}

func stat(_ context.Context, c *Call) error {
	o := c.Options()
	format := o.String("-c --format", "  File: %n\n  Size: %s\t%F\nAccess: (0%a/%A)\nModify: %y")
	o.Ignore("-L")
	o.Lacks("-f -t --printf --file-system --terse")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	return c.each(operands, func(name string) error {
		file, err := c.Shell.Files.Stat(c.Shell.Abs(name))
		if err != nil {
			return fmt.Errorf("cannot statx '%s': %s", name, reason(err))
		}
		kind := "regular file"
		if file.IsDir() {
			kind = "directory"
		}
		line, unknown := expandPercent(*format, map[byte]string{
			'n': name, 's': fmt.Sprint(file.Size()), 'a': fmt.Sprintf("%o", file.Mode().Perm()), 'A': file.Mode().String(), 'F': kind,
			'U': "root", 'G': "root", 'u': "0", 'g': "0", 'Y': fmt.Sprint(file.ModTime().Unix()),
			'y': file.ModTime().UTC().Format("2006-01-02 15:04:05.000000000 -0700"),
		})
		if unknown != "" {
			return c.NotModelled("stat's format " + unknown)
		}
		return c.println(line)
	})
}

// expandPercent replaces each %x in a format, or returns the first that has no value.
func expandPercent(format string, values map[byte]string) (expanded, unknown string) {
	var out strings.Builder
	for i := 0; i < len(format); i++ {
		if format[i] != '%' || i+1 == len(format) {
			out.WriteByte(format[i])
			continue
		}
		i++
		value, ok := values[format[i]]
		if format[i] == '%' {
			value, ok = "%", true
		}
		if !ok {
			return "", format[i-1 : i+1]
		}
		out.WriteString(value)
	}
	return out.String(), ""
}

// Usage is how many bytes the files at and below a path hold.
func Usage(files FS, root string) (size int64, err error) {
	err = Walk(files, root, func(_ string, file fs.FileInfo) error {
		if !file.IsDir() {
			size += file.Size()
		}
		return nil
	})
	return size, err
}

func du(_ context.Context, c *Call) error {
	o := c.Options()
	summary, human, all := o.Bool("-s --summarize"), o.Bool("-h --human-readable"), o.Bool("-a --all")
	megabytes, bytes, depth := o.Bool("-m"), o.Bool("-b --bytes"), o.Int("-d --max-depth", 1<<10)
	o.Ignore("-k -x --apparent-size")
	o.Lacks("-c -B -t --total --exclude --inodes --threshold")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *summary {
		*depth = 0
	}
	if len(operands) == 0 {
		operands = []string{"."}
	}
	format := func(size int64) string {
		switch {
		case *human:
			return Human(size)
		case *bytes:
			return fmt.Sprint(size)
		case *megabytes:
			return fmt.Sprint((size + 1<<20 - 1) >> 20)
		}
		return fmt.Sprint((size + 1<<10 - 1) >> 10)
	}
	var report func(name string, level int) error
	report = func(name string, level int) error {
		entries, _ := c.Shell.Files.ReadDir(c.Shell.Abs(name)) // A file has none.
		for _, entry := range entries {
			if level < *depth && (entry.IsDir() || *all) {
				_ = report(path.Join(name, entry.Name()), level+1) // It may have just been removed.
			}
		}
		size, err := Usage(c.Shell.Files, c.Shell.Abs(name))
		if err != nil {
			return err
		}
		return c.println(format(size) + "\t" + name)
	}
	return c.each(operands, func(name string) error { return report(name, 0) })
}
