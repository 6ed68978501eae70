package hosts

import (
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/pattern"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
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
			if answer.Host == "" || fits.MatchString(h.Name) || slices.ContainsFunc(h.Aliases, fits.MatchString) {
				h.Command(path.Base(answer.Name), canned(answer, h.command(path.Base(answer.Name))))
			}
		}
	}
	return nil
}

// canned leaves a call with other arguments to the command that it hides.
func canned(answer wire.CannedCommand, hidden Command) Command {
	return func(ctx context.Context, c *Call) error {
		if len(c.Args) >= len(answer.Args) && slices.Equal(c.Args[:len(answer.Args)], answer.Args) {
			// The call's own arguments stay out of the report, since they may hold a password.
			line := strings.Join(append([]string{answer.Name}, answer.Args...), " ")
			c.Host.fleet.Record.Canned(line + " gave the site file's canned answer on " + c.Host.Name)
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
