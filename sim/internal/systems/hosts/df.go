package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// PersistentDisk is where a BOSH VM has its second disk.
const PersistentDisk = "/var/vcap/store"

// usage is the size of the files in a tree.
func usage(files shell.FS, root string) (size int64, err error) {
	err = shell.Walk(files, root, func(_ string, file fs.FileInfo) error {
		if !file.IsDir() {
			size += file.Size()
		}
		return nil
	})
	return size, err
}

// humanSize rounds up, as df -h does.
func humanSize(size int64) string {
	value, unit := float64(size), ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	if value < 10 && unit != "" {
		return fmt.Sprintf("%.1f%s", math.Ceil(value*10)/10, unit)
	}
	return fmt.Sprintf("%.0f%s", math.Ceil(value), unit)
}

const fileSystemType = "ext4"

type fileSystem struct {
	device, mount string
	used          int64
}

// fileSystems has the root first.
func (h *Host) fileSystems() ([]fileSystem, error) {
	listed, err := usage(h.Files, "/")
	if err != nil {
		return nil, fmt.Errorf("measure the files: %w", err)
	}
	// The list lacks the deleted files that are still open, and the disk's own count lacks the components' files.
	all := []fileSystem{{"/dev/sda1", "/", max(listed, h.Files.Space().Used())}}
	if persistent, err := usage(h.Files, PersistentDisk); err == nil {
		all[0].used -= persistent
		all = append(all, fileSystem{"/dev/sdc1", PersistentDisk, persistent})
	}
	return all, nil
}

// fileSystemsOf has one for each path, or all if there is no path. A path that is not modelled would be on the root.
func (c *Call) fileSystemsOf(paths []string) (chosen []fileSystem, _ error) {
	all, err := c.Host.fileSystems()
	if err != nil || len(paths) == 0 {
		return all, err
	}
	for _, name := range paths {
		name = c.Shell.Abs(name)
		if _, err := c.Host.Files.Stat(name); err != nil && !c.Missed(name) {
			return nil, err
		}
		found := all[0]
		if strings.HasPrefix(name, PersistentDisk) {
			found = all[len(all)-1]
		}
		chosen = append(chosen, found)
	}
	return chosen, nil
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// df shows what the host's files take of its disks.
func df(_ context.Context, c *Call) error {
	o := c.Options()
	human, portable, megabytes := o.Bool("-h --human-readable"), o.Bool("-P --portability"), o.Bool("-m")
	blockSize, output := o.String("-B --block-size", "1K"), o.String("--output", "")
	withType, inodes := o.Bool("-T --print-type"), o.Bool("-i --inodes")
	types, excluded := o.List("-t --type"), o.List("-x --exclude-type")
	o.Ignore("-k -l --local")
	paths, err := o.Parse()
	if err != nil {
		return err
	}
	if *megabytes {
		*blockSize = "1M"
	}
	// A unit with no number, as in -BG, is also printed after each amount.
	suffix := ""
	block, valid := shell.ParseSize(*blockSize)
	if !valid {
		suffix, *blockSize = *blockSize, "1"+*blockSize
		block, valid = shell.ParseSize(*blockSize)
	}
	if !valid || block == 0 {
		return c.NotModelled("df with that size of block")
	}
	headings := map[string]string{
		"source": "Filesystem", "size": *blockSize + "-blocks", "used": "Used", "avail": "Avail", "pcent": "Use%", "target": "Mounted on",
		"fstype": "Type", "itotal": "Inodes", "iused": "IUsed", "iavail": "IFree", "ipcent": "IUse%",
	}
	amount := func(bytes int64) string { return strconv.FormatInt(divideUp(bytes, block), 10) + suffix }
	switch {
	case *human:
		headings["size"], amount = "Size", humanSize
	case *portable:
		headings["size"], headings["avail"], headings["pcent"] = fmt.Sprint(block, "-blocks"), "Available", "Capacity"
	case block == 1:
		headings["size"] = "1B-blocks"
	}
	if *output == "" {
		*output = "source,size,used,avail,pcent,target"
		if *inodes {
			*output = "source,itotal,iused,iavail,ipcent,target"
		}
		if *withType {
			*output = strings.Replace(*output, ",", ",fstype,", 1)
		}
		if !*human {
			headings["avail"] = "Available"
		}
	}
	systems, err := c.fileSystemsOf(paths)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(*types, func(kind string) bool { return kind != fileSystemType }) {
		c.Omits("any file system but " + fileSystemType + " in df")
	}
	if len(paths) == 0 {
		c.Incomplete("any other file system in df, such as a data disk or a pod's volume,")
	}
	if slices.Contains(*excluded, fileSystemType) || len(*types) > 0 && !slices.Contains(*types, fileSystemType) {
		return errors.New("no file systems processed")
	}
	if strings.Contains(","+*output, ",i") {
		c.Omits("the count of inodes in df")
	}
	size, rows := c.Host.Files.Space().Size(), make([][]string, 1+len(systems))
	for column := range strings.SplitSeq(*output, ",") {
		if headings[column] == "" {
			return c.Unknown("--output=" + column)
		}
		rows[0] = append(rows[0], headings[column])
		for i, system := range systems {
			used := min(system.used, size)
			rows[i+1] = append(rows[i+1], cmp.Or(map[string]string{
				"source": system.device, "size": amount(size), "used": amount(used), "avail": amount(size - used),
				"pcent": fmt.Sprint(divideUp(100*used, size), "%"), "target": system.mount, "fstype": fileSystemType,
			}[column], "-"))
		}
	}
	return c.Table(rows...)
}
