package compound

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"testing/fstest"

	"al.essio.dev/pkg/shellescape"
)

// call is how this scenario's runbook runs another's.
var call = regexp.MustCompile(`sh "\$scenarios/([a-z-]+)/runbook\.sh"`)

// withRunbooks puts the other scenarios' runbooks in place of the calls to them, so that verify needs no checkout.
type withRunbooks struct{ fs.FS }

func (w withRunbooks) Open(name string) (fs.File, error) {
	if path.Base(name) != "runbook.sh" {
		return w.FS.Open(name)
	}
	script, err := fs.ReadFile(w.FS, name)
	script = call.ReplaceAllFunc(script, func(line []byte) []byte {
		for _, s := range slices.Concat(pairs()[0][:], pairs()[1][:]) {
			if s.Name == string(call.FindSubmatch(line)[1]) {
				runbook, readErr := fs.ReadFile(s.Scripts, "runbook.sh")
				err = errors.Join(err, readErr)
				return []byte("sh -c " + shellescape.Quote(string(runbook)))
			}
		}
		return line
	})
	if err != nil {
		return nil, err
	}
	return fstest.MapFS{name: {Data: script}}.Open(name)
}
