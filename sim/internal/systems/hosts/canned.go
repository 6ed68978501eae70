package hosts

import (
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"mvdan.cc/sh/v3/pattern"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// AddCanned gives the hosts a site's fixed answers. Of those that fit a call, the first is used.
func (f *Fleet) AddCanned(answers []wire.CannedCommand) error {
	for _, answer := range slices.Backward(answers) {
		source, err := pattern.Regexp(answer.Host, pattern.EntireString)
		if err != nil {
			return fmt.Errorf("read the host of the command %s: %w", answer.Name, err)
		}
		fits, err := regexp.Compile(source)
		if err != nil {
			return fmt.Errorf("read the host of the command %s: %w", answer.Name, err)
		}
		for _, h := range f.hosts {
			switch {
			case answer.Host != "" && !fits.MatchString(h.Name) && !slices.ContainsFunc(h.Aliases, fits.MatchString):
			case h.Real == nil:
				h.Command(path.Base(answer.Name), canned(answer, h.command(path.Base(answer.Name))))
			default:
				if err := h.Real.addCanned(answer); err != nil {
					return fmt.Errorf("install the command %s on %s: %w", answer.Name, h.Name, err)
				}
			}
		}
	}
	return nil
}

// addCanned writes a script that comes first on the PATH, with this answer before those that it has.
func (r *Real) addCanned(latest wire.CannedCommand) error {
	r.canned = slices.Insert(r.canned, 0, latest)
	name, script := path.Base(latest.Name), "#!/bin/sh\n"
	for _, answer := range r.canned {
		if path.Base(answer.Name) != name {
			continue
		}
		for i, arg := range answer.Args {
			script += fmt.Sprintf(`[ "${%d-}" = %s ] && `, i+1, shellescape.Quote(arg))
		}
		script += fmt.Sprintf("{ printf %%s %s; exit %d; }\n", shellescape.Quote(answer.Output), answer.Status)
	}
	script += fmt.Sprintf(`"$(PATH=${PATH#*/usr/local/sbin:} command -v %[1]s || echo /usr/bin/%[1]s)" "$@"`, shellescape.Quote(name))
	_, err := r.Run(context.Background(), realnode.Script{
		Args: []string{"/usr/local/sbin/" + name, script, latest.Name},
		Text: `printf '%s\n' "$2" >"$1"; chmod 755 "$1"; case $3 in /*) [ -e "$3" ] || { mkdir -p "${3%/*}"; ln -s "$1" "$3"; } ;; esac`,
	})
	return err
}

func answers(answer wire.CannedCommand, args []string) bool {
	return len(args) >= len(answer.Args) && slices.Equal(args[:len(answer.Args)], answer.Args)
}

// noteCanned keeps the call's own arguments out of the report, since they may hold a password.
func (h *Host) noteCanned(answer wire.CannedCommand) {
	line := strings.Join(append([]string{answer.Name}, answer.Args...), " ")
	h.fleet.Record.Canned(line + " gave the site file's canned answer on " + h.Name)
}

// canned leaves a call with other arguments to the command that it hides.
func canned(answer wire.CannedCommand, hidden Command) Command {
	return func(ctx context.Context, c *Call) error {
		if answers(answer, c.Args) {
			c.Host.noteCanned(answer)
			_, _ = io.WriteString(c.Stdout, answer.Output) // The status is the same if the reader has gone.
			return Exit(answer.Status)
		}
		if hidden != nil {
			return hidden(ctx, c)
		}
		if general := shell.General(path.Base(answer.Name)); general != nil {
			return general(ctx, c.Call)
		}
		return c.NotModelled(answer.Name + " with arguments that the site file has no answer for")
	}
}
