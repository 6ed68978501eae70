package access

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// RunBOSH runs the bosh command that is on PATH, for the target's deployment.
func (s *Systems) RunBOSH(ctx context.Context, args ...string) (string, error) {
	if s.BOSH == nil {
		return "", ErrNotConfigured
	}
	cmd := exec.CommandContext(ctx, "bosh", append([]string{"-n", "-d", s.BOSH.Deployment}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	// bosh ssh removes its temporary user from the VM on SIGTERM, and not if it is killed:
	// https://github.com/cloudfoundry/bosh-cli/blob/main/cmd/ssh.go
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	output, err := cmd.Output()
	if err != nil {
		// The real CLI's last line is always its exit code.
		said, _, _ := strings.Cut(string(output)+stderr.String(), "\nExit code ")
		err = fmt.Errorf("bosh %s: %w: %s", args[0], err, text.LastLine(said))
	}
	return string(output), err
}

// BOSHRows runs a command that prints a table. The CLI gives every cell as a string.
func BOSHRows[Row any](ctx context.Context, s *Systems, args ...string) (rows []Row, err error) {
	output, err := s.RunBOSH(ctx, append(args, "--json")...)
	var printed struct {
		Tables []struct{ Rows []Row }
		Lines  []string
	}
	jsonErr := json.Unmarshal([]byte(output), &printed)
	switch {
	case jsonErr != nil && err != nil:
		return nil, err
	case jsonErr != nil:
		return nil, fmt.Errorf("bosh %s: %w", args[0], jsonErr)
	case printed.Tables == nil && err == nil:
		return nil, fmt.Errorf("bosh %s printed no table", args[0])
	}
	for _, table := range printed.Tables {
		rows = append(rows, table.Rows...)
	}
	if err != nil {
		err = fmt.Errorf("bosh %s: %s", args[0], strings.Join(printed.Lines[max(len(printed.Lines)-2, 0):], "; "))
	}
	return rows, err
}

// instances names a group's instances as GROUP/INDEX. Only --details shows the index.
func (s *Systems) instances(ctx context.Context, group string) (names []string, err error) {
	rows, err := BOSHRows[struct{ Instance, Index string }](ctx, s, "instances", "--details")
	for _, row := range rows {
		// Workers of a compute profile are in groups named worker-PROFILE.
		name, _, _ := strings.Cut(row.Instance, "/")
		if name == group || strings.HasPrefix(name, group+"-") {
			names = append(names, name+"/"+row.Index)
		}
	}
	slices.Sort(names)
	return names, err
}

// boshSSH asks for a table of results, since the CLI otherwise puts the instance's name before each line.
func (s *Systems) boshSSH(ctx context.Context, instance, command string) (string, error) {
	rows, err := BOSHRows[struct {
		Stdout, Stderr string
		ExitCode       string `json:"exit_code"`
	}](ctx, s, "ssh", "--results", "--command", command, instance)
	if errors.Is(err, ErrNotConfigured) {
		return "", fmt.Errorf("the target has no host %s", instance)
	}
	if len(rows) != 1 {
		return "", cmp.Or(err, fmt.Errorf("bosh ssh %s reached %d instances", instance, len(rows)))
	}
	// It runs the command on a terminal.
	stdout := strings.ReplaceAll(rows[0].Stdout, "\r\n", "\n")
	if rows[0].ExitCode != "0" {
		return stdout, fmt.Errorf("%s: %s: status %s: %s", instance, command, rows[0].ExitCode, text.LastLine(rows[0].Stderr+stdout))
	}
	return stdout, err
}
