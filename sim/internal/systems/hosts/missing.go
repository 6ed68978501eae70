package hosts

import (
	"path"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// systemFolders have far more on a real machine than a host has in them.
var systemFolders = strings.Fields(`/bin /boot /etc /lib /opt /run /sbin /storage /usr /vmfs
	/var/cache /var/lib /var/log /var/run /var/vcap`)

// neverHad reports whether a missing path, which may be a pattern that matched nothing, could be there on a real machine.
func (h *Host) neverHad(name string) bool {
	isWithin := func(folder string) bool { return fixture.Within(name, folder) }
	isExact := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	if !slices.ContainsFunc(systemFolders, isWithin) || slices.ContainsFunc(h.Exact, isExact) || h.Files.Tracks(name) {
		return false
	}
	for at := name; ; at = path.Dir(at) {
		if info, err := h.Files.Stat(at); err == nil {
			// A folder that a session has made has only what was put there.
			_, isMade := h.made.Load(at)
			return info.IsDir() && !isMade
		}
		if h.once(at) {
			return false
		}
	}
}

// partial reports whether a real machine may have more in a directory.
func (h *Host) partial(dir string) bool {
	isAbove := func(folder string) bool { return dir == path.Dir(folder) }
	return slices.ContainsFunc(systemFolders, isAbove) || h.neverHad(path.Join(dir, "any other name"))
}

// once reports whether a path that fits the pattern has been written or removed.
func (h *Host) once(pattern string) (found bool) {
	h.had.Range(func(name, _ any) bool {
		fits, _ := path.Match(pattern, name.(string)) // A malformed pattern is a plain name.
		found = fits || name == pattern
		return !found
	})
	return found
}

// Omits reports that the command's output lacks something of the real one's, and says so to whoever has logged in.
func (c *Call) Omits(what string) {
	c.Call.Omits(what)
	if c.ByOperator() {
		c.Remark(what + " is not modelled on " + c.Host.Name)
	}
}
