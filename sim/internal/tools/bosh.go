package tools

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/pipeline/format"
	boshsim "github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// ownFlags has the subcommands that the CLI does itself, each with the flags that it takes besides the director's global ones.
var ownFlags = map[string]string{
	"ssh": "-c --command -r --results --column", "scp": "-r --recursive", "logs": "--dir --job -f --follow --num",
}

// bosh hands every other subcommand to the director.
func bosh(args []string) error {
	target, err := loadTarget()
	if err != nil {
		return err
	}
	if target.BOSH == nil {
		return errors.New("this platform has no BOSH director")
	}
	if !slices.ContainsFunc(args, func(arg string) bool { return ownFlags[arg] != "" }) {
		return askDirector(target, args)
	}
	o := options("bosh", args)
	deployment, command, asJSON := o.String("-d --deployment", os.Getenv("BOSH_DEPLOYMENT")), o.String("-c --command", ""), o.Bool("--json")
	resultsOrRecursive := o.Bool("-r --results --recursive")
	logs := logRequest{dir: o.String("--dir", "."), jobs: o.List("--job"), follow: o.Bool("-f --follow"), lines: o.Int("--num", 0)}
	o.IgnoreValue("-e --environment")
	unasked, forTerminal, columns := o.Bool("-n --non-interactive"), o.Bool("--tty"), o.List("--column")
	o.Ignore("--no-color")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 || ownFlags[operands[0]] == "" {
		return askDirector(target, args)
	}
	verb, operands := operands[0], operands[1:]
	if err := o.Only(verb, boshsim.GlobalFlags+ownFlags[verb]); err != nil {
		return err
	}
	if *deployment != "" && *deployment != target.BOSH.Deployment {
		return fmt.Errorf("deployment '%s' doesn't exist; there is %s", *deployment, target.BOSH.Deployment)
	}
	if verb == "scp" {
		return boshCopy(target, operands, *resultsOrRecursive)
	}
	instances, err := findInstances(target, append(operands, "")[0])
	if err != nil {
		return err
	}
	if verb == "logs" {
		return logs.fetch(target.BOSH.Deployment, instances)
	}
	if len(operands) > 1 {
		*command = strings.Join(operands[1:], " ")
	}
	session := boshSession{command: *command, nonInteractive: *unasked || os.Getenv("BOSH_NON_INTERACTIVE") == "true"}
	if *resultsOrRecursive {
		session.results = &boshsim.Style{JSON: *asJSON, Terminal: *forTerminal || boshOnTerminal(), Transposed: true, Columns: *columns}
	} else if *asJSON {
		return notModelled("bosh ssh --json without --results")
	}
	return session.run(instances)
}

func boshOnTerminal() bool {
	return os.Getenv("BOSH_TTY") == "true" || term.IsTerminal(int(os.Stdout.Fd()))
}

// askDirector tells the director what only this end knows: the environment, and whether the output is a terminal.
func askDirector(target format.Target, args []string) error {
	if os.Getenv("BOSH_NON_INTERACTIVE") == "true" {
		args = append([]string{"-n"}, args...)
	}
	if boshOnTerminal() {
		args = append([]string{"--tty"}, args...)
	}
	// Any other command leaves the input to the script.
	asks := slices.ContainsFunc(args, boshsim.Asks) && !slices.Contains(args, "-n") && !slices.Contains(args, "--non-interactive")
	return login{host: target.HostsOf(format.RoleDirector)[0], command: "bosh " + shellescape.QuoteCommand(args), input: asks}.run()
}

// findInstances takes a group, an instance, or nothing for all.
func findInstances(target format.Target, slug string) ([]format.Host, error) {
	var instances []format.Host
	for _, host := range slices.Concat(target.HostsOf(format.RoleMaster), target.HostsOf(format.RoleWorker)) {
		if slug == "" || slug == string(host.Role) || slug == host.Name || slices.Contains(host.Aliases, slug) {
			host.User = hosts.BOSHUser
			instances = append(instances, host)
		}
	}
	if len(instances) == 0 {
		return nil, fmt.Errorf("instance '%s' doesn't exist", slug)
	}
	return instances, nil
}

func boshCopy(target format.Target, operands []string, recursive bool) error {
	for i, operand := range operands {
		slug, name, remote := strings.Cut(operand, ":")
		if !remote {
			continue
		}
		instances, err := findInstances(target, slug)
		if err != nil {
			return err
		}
		for _, host := range instances {
			one := slices.Clone(operands)
			one[i] = host.User + "@" + host.Name + ":" + name
			if err := (copier{flags: noSSHFlags, recursive: recursive}).copy(one); err != nil {
				return err
			}
		}
		return nil
	}
	return errors.New("usage: bosh scp INSTANCE:PATH PATH, or bosh scp PATH INSTANCE:PATH")
}

// logRequest is the flags of bosh logs.
type logRequest struct {
	dir    *string
	jobs   *[]string
	follow *bool
	lines  *int
}

// fetch prints the end of the logs if it is asked to, and otherwise downloads an archive for each instance.
func (r logRequest) fetch(deployment string, instances []format.Host) error {
	folders := []string{"*"}
	if len(*r.jobs) > 0 {
		folders = nil
	}
	for _, job := range *r.jobs {
		folders = append(folders, shellescape.Quote(job))
	}
	enter := "cd " + boshsim.LogDirectory + " && "
	if *r.follow || *r.lines > 0 {
		command := fmt.Sprintf("sudo tail -n %d %s/*.log", cmp.Or(*r.lines, 10), strings.Join(folders, "/*.log "))
		if *r.follow {
			command += " -f"
		}
		return boshSession{command: enter + command}.run(instances)
	}
	for _, host := range instances {
		var archive bytes.Buffer
		if err := (login{host: host, command: enter + "sudo tar cz " + strings.Join(folders, " "), stdout: &archive}).run(); err != nil {
			return err
		}
		name := fmt.Sprintf("%s.%s-%s.tgz", deployment, strings.ReplaceAll(host.Name, "/", "."), time.Now().UTC().Format("20060102-150405"))
		name = filepath.Join(*r.dir, name)
		if err := os.WriteFile(name, archive.Bytes(), 0o644); err != nil {
			return err
		}
		fmt.Printf("Downloading resource to '%s'...\n", name)
	}
	return nil
}
