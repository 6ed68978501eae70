package tools

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	boshsim "github.com/relapse-harness/relapse/sim/internal/systems/bosh"
)

// boshSession is one bosh ssh. The real CLI runs a command on a terminal, so its errors are among its output, and each line ends
// with a carriage return: https://github.com/cloudfoundry/bosh-cli/tree/main/ssh
type boshSession struct {
	command        string
	nonInteractive bool
	// results is the style of the table that --results asks for. Without it, each line has its instance before it.
	results *boshsim.Style
}

func (s boshSession) run(instances []format.Host) error {
	switch {
	case s.command == "" && (s.nonInteractive || s.results != nil):
		return errors.New("non-interactive SSH requires non-empty command")
	case s.command == "" && len(instances) > 1:
		return errors.New("interactive SSH only works for a single host at a time")
	case s.command == "":
		return login{host: instances[0], input: true}.run()
	}
	table := make(boshsim.Table, 1+len(instances))
	table[0] = []string{"Instance", "Stdout", "Stderr", "Exit Code", "Error"}
	if s.results != nil && table.Lacks(s.results.Columns) != "" {
		return fmt.Errorf("failed to find header: %s", table.Lacks(s.results.Columns))
	}
	// A command runs on all its instances at once.
	var group errgroup.Group
	for i, host := range instances {
		group.Go(func() (err error) {
			table[1+i], err = s.runOn(host)
			return err
		})
	}
	failure := group.Wait()
	if s.results == nil {
		return failure
	}
	return errors.Join(failure, table.Print(os.Stdout, *s.results))
}

// runOn returns the instance's row of the results.
func (s boshSession) runOn(host format.Host) ([]string, error) {
	// The first alias has the instance's id, and the second is its address.
	instance, closed := host.Aliases[0], "Connection to "+host.Aliases[1]+" closed.\r\n"
	var collected strings.Builder
	screen := &terminalLines{to: &collected}
	if s.results == nil {
		screen = &terminalLines{to: os.Stdout, prefix: instance + ": stdout | "}
	}
	err := login{host: host, command: "exec 2>&1; " + s.command, stdout: screen, stderr: withoutRemarks{screen}}.run()
	screen.flush()
	if s.results == nil {
		fmt.Print(instance, ": stderr | ", closed)
	}
	if err == nil {
		return []string{instance, collected.String(), closed, "0", ""}, nil
	}
	status := report("bosh", err)
	failure := fmt.Errorf("running SSH on %s: exit status %d", instance, status)
	return []string{instance, collected.String(), closed, strconv.Itoa(status), failure.Error()}, failure
}

// withoutRemarks keeps relapse's own lines out of the command's output, and prints them as bosh's errors.
type withoutRemarks struct{ screen io.Writer }

func (w withoutRemarks) Write(data []byte) (int, error) {
	if bytes.HasPrefix(data, []byte(shell.RemarkPrefix)) {
		return os.Stderr.Write(data)
	}
	return w.screen.Write(data)
}

// terminalLines passes on whole lines, so that those of several instances do not mix.
type terminalLines struct {
	to     io.Writer
	prefix string

	mu      sync.Mutex
	partial []byte
}

func (t *terminalLines) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.partial = append(t.partial, data...)
	for {
		line, rest, isWhole := bytes.Cut(t.partial, []byte("\n"))
		if !isWhole {
			return len(data), nil
		}
		t.partial = rest
		if _, err := fmt.Fprintf(t.to, "%s%s\r\n", t.prefix, line); err != nil {
			return 0, err
		}
	}
}

func (t *terminalLines) flush() {
	switch {
	case len(t.partial) == 0:
	case t.prefix == "":
		fmt.Fprintf(t.to, "%s", t.partial)
	default:
		fmt.Fprintf(t.to, "%s%s\n", t.prefix, t.partial)
	}
}
