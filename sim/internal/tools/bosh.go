package tools

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// bosh does ssh itself, and hands every other command to the director.
func bosh(args []string) error {
	flags := pflag.NewFlagSet("bosh", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	deployment := flags.StringP("deployment", "d", os.Getenv("BOSH_DEPLOYMENT"), "")
	command := flags.StringP("command", "c", "", "")
	flags.StringP("environment", "e", "", "")
	flags.BoolP("non-interactive", "n", false, "")
	results, asJSON := flags.BoolP("results", "r", false, ""), flags.Bool("json", false, "")
	target, err := format.LoadTarget(os.Getenv("RELAPSE_TARGET"))
	if err != nil {
		return fmt.Errorf("this command works only inside a run: %w", err)
	} else if target.BOSH == nil {
		return errors.New("this platform has no BOSH director")
	}
	if flags.Parse(args) != nil || flags.Arg(0) != "ssh" {
		return login{host: target.HostsOf(format.RoleDirector)[0], command: "bosh " + shellescape.QuoteCommand(args)}.run()
	}
	if *deployment != "" && *deployment != target.BOSH.Deployment {
		return fmt.Errorf("deployment '%s' doesn't exist; there is %s", *deployment, target.BOSH.Deployment)
	}
	if flags.NArg() > 2 {
		*command = strings.Join(flags.Args()[2:], " ")
	}
	var instances []format.Host
	for _, host := range slices.Concat(target.HostsOf(format.RoleMaster), target.HostsOf(format.RoleWorker)) {
		if slug := flags.Arg(1); slug == "" || slug == string(host.Role) || slug == host.Name || slices.Contains(host.Aliases, slug) {
			host.User = hosts.BOSHUser
			instances = append(instances, host)
		}
	}
	if len(instances) == 0 {
		return fmt.Errorf("instance '%s' doesn't exist", flags.Arg(1))
	} else if len(instances) > 1 && *command == "" {
		return errors.New("interactive SSH only works for a single host at a time")
	}
	// As with the real CLI, a command runs on all its instances at once.
	var group errgroup.Group
	rows := make([]sshResult, len(instances))
	for i, host := range instances {
		group.Go(func() error {
			session := login{host: host, command: *command, input: *command == ""}
			if !*results || !*asJSON {
				return session.run()
			}
			var stdout, stderr strings.Builder
			session.stdout, session.stderr = &stdout, &stderr
			err := session.run()
			rows[i] = sshResult{host.Aliases[0], strings.ReplaceAll(stdout.String(), "\n", "\r\n"), stderr.String(), strconv.Itoa(report("bosh", err))}
			return err
		})
	}
	if err = group.Wait(); *results && *asJSON {
		type table struct{ Rows []sshResult }
		return cmp.Or(json.NewEncoder(os.Stdout).Encode(struct{ Tables []table }{[]table{{rows}}}), err)
	}
	return err
}

// sshResult is a row of bosh ssh --results. The real CLI uses a terminal, so its lines end as they do there.
type sshResult struct {
	Instance string `json:"instance"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	ExitCode string `json:"exit_code"`
}
