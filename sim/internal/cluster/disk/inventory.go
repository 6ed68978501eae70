package disk

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// changingFolders change by themselves: the logs, and what a node keeps for each pod.
var changingFolders = regexp.MustCompile(`^/var/((vcap/sys/)?log|lib/(kubelet/pods|containerd|cni/networks))$`)

// Large is the size from which a file is read again only if its size or its time has changed.
const Large = 64 << 10

type digest struct {
	size     int64
	modified time.Time
	sum      string
}

// digest is empty for a file that is not there.
func (d *Disk) digest(name string) string {
	info, err := d.files.Stat(name)
	if err != nil || info.IsDir() {
		return ""
	}
	if known := d.digests[name]; known.size == info.Size() && known.modified.Equal(info.ModTime()) {
		return known.sum
	}
	data, err := d.files.ReadFile(name)
	if err != nil {
		return ""
	}
	sum := fmt.Sprintf("sha256:%.8x", sha256.Sum256(data))
	if reserved := shell.Reserved(info); reserved > 0 {
		sum += fmt.Sprintf("+%d", reserved)
	}
	if info.Size() >= Large {
		d.digests[name] = digest{info.Size(), info.ModTime(), sum}
	}
	return sum
}

// Files lists every file outside changingFolders, and those that somebody has deleted. memberOf names the etcd member that owns a file, if any
// does. It may be nil. Such a file changes all the time, so it gets no digest.
func (d *Disk) Files(memberOf func(name string) string) ([]wire.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A file that is gone has no mode.
	modes := map[string]string{}
	for name := range d.touches {
		d.settle(name)
		if _, err := d.files.Stat(name); isGone(err) {
			modes[name] = ""
		}
	}
	err := shell.Walk(d.files, "/", func(name string, info fs.FileInfo) error {
		if changingFolders.MatchString(name) {
			return fs.SkipDir
		}
		if !info.IsDir() {
			modes[name] = fmt.Sprintf("%04o", info.Mode().Perm())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the files of %s: %w", d.name, err)
	}
	var files []wire.File
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		file := wire.File{Host: d.name, Path: name, Mode: modes[name], Touches: slices.Clone(d.touches[name])}
		file.Volume, file.InVolume = d.volumeOf(name)
		if memberOf != nil {
			file.Member = memberOf(name)
		}
		if file.Member == "" {
			file.Content = d.digest(name)
		}
		files = append(files, file)
	}
	return files, nil
}

// HasOwnFiles reports whether a folder holds any file that is in no volume.
func (d *Disk) HasOwnFiles(folder string) (has bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A folder that is not there has none.
	_ = shell.Walk(d.files, folder, func(name string, info fs.FileInfo) error {
		if _, inVolume := d.volumeOf(name); !inVolume && !info.IsDir() {
			has = true
		}
		return nil
	})
	return has
}
