package hosts

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// journalFolder has only the files that a scenario has put there. The services' own lines take no room.
const journalFolder = "/var/log/journal"

// vacuum deletes the oldest archived journals, which have an @ in their names, until the folder is no larger than a size.
func (c *Call) vacuum(written string) error {
	limit, valid := shell.ParseSize(written)
	if !valid {
		return c.Unknown("--vacuum-size=" + written)
	}
	type journal struct {
		path string
		fs.FileInfo
	}
	var archived []journal
	var total, freed int64
	err := shell.Walk(c.Shell.Files, journalFolder, func(name string, file fs.FileInfo) error {
		total += file.Size()
		if strings.Contains(file.Name(), "@") && strings.HasSuffix(name, ".journal") {
			archived = append(archived, journal{name, file})
		}
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	slices.SortStableFunc(archived, func(a, b journal) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range archived {
		if total-freed <= limit {
			break
		}
		if err := c.Shell.Files.Remove(file.path); err != nil {
			return err
		}
		freed += file.Size()
		fmt.Fprintf(c.Stderr, "Deleted archived journal %s (%s).\n", file.path, journalSize(file.Size()))
	}
	_, err = fmt.Fprintf(c.Stderr, "Vacuuming done, freed %s of archived journals from %s.\n", journalSize(freed), journalFolder)
	return err
}

func journalSize(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprint(bytes, "B")
	}
	return humanSize(bytes)
}
