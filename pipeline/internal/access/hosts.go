package access

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/internal/client/sshclient"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// HostNames lists the hosts that have a role: the target's own, or else those that the director knows.
func (s *Systems) HostNames(ctx context.Context, role format.Role) (names []string, err error) {
	for _, host := range s.HostsOf(role) {
		names = append(names, host.Name)
	}
	if len(names) > 0 || s.BOSH == nil || role != format.RoleMaster && role != format.RoleWorker {
		return names, nil
	}
	return s.instances(ctx, string(role))
}

// longestOutput is how much of the end of a command's output is kept.
const longestOutput = 4 << 20

// Run runs a command on a host. It returns the standard output even if the command fails.
func (s *Systems) Run(ctx context.Context, name, command string) (string, error) {
	if err := s.logins.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer s.logins.Release(1)
	host, listed := s.Host(name)
	if !listed || host.Address == "" {
		return s.boshSSH(ctx, name, command)
	}
	var route sshclient.Dialer = &net.Dialer{Timeout: 10 * time.Second}
	if jumpHost, jumps := s.Host(host.JumpHost); jumps {
		jump, err := s.dial(ctx, route, jumpHost)
		if err != nil {
			return "", fmt.Errorf("ssh %s, the jump host of %s: %w", jumpHost.Name, name, err)
		}
		defer jump.Close()
		route = jump
	}
	conn, err := s.dial(ctx, route, host)
	if err != nil {
		return "", fmt.Errorf("ssh %s: %w", name, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	shell, err := conn.NewSession()
	if err != nil {
		return "", fmt.Errorf("ssh %s: %w", name, err)
	}
	stdout, stderr := tailbuf.New(longestOutput), tailbuf.New(longestOutput)
	shell.Stdout, shell.Stderr = stdout, stderr
	if err := shell.Run(command); err != nil {
		return stdout.String(), fmt.Errorf("%s: %s: %w: %s", name, command, err, text.LastLine(stdout.String()+stderr.String()))
	}
	return stdout.String(), nil
}

// loginGate lets one login to a host at a time, and none after a refusal: ESXi locks an account after a few.
type loginGate struct {
	sync.Mutex
	refused error
}

func (s *Systems) dial(ctx context.Context, route sshclient.Dialer, host format.Host) (*ssh.Client, error) {
	gate := s.loginGates[host.Name]
	gate.Lock()
	defer gate.Unlock()
	if gate.refused != nil {
		return nil, gate.refused
	}
	var methods []ssh.AuthMethod
	if password := s.passwords[host.Name]; password != "" {
		// ESXi takes a password only as the answer to a challenge.
		answer := func(_, _ string, questions []string, _ []bool) ([]string, error) {
			return slices.Repeat([]string{password}, len(questions)), nil
		}
		methods = append(methods, ssh.Password(password), ssh.KeyboardInteractive(answer))
	}
	conn, err := sshclient.DialThrough(ctx, route, host, methods...)
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		gate.refused = err
	}
	return conn, err
}

// Remote is the command line with which a person would run a command on a host.
func (s *Systems) Remote(name, command string) string {
	host, listed := s.Host(name)
	if s.BOSH != nil && (!listed || host.Role == format.RoleMaster || host.Role == format.RoleWorker) {
		return text.Command("bosh", "-d", s.BOSH.Deployment, "ssh", name, "-c", command)
	}
	if host.JumpHost != "" {
		return text.Command("ssh", "-J", host.JumpHost, name, command)
	}
	return text.Command("ssh", name, command)
}

// Monit is how monit is called: it needs root, and is not on a login's PATH.
const Monit = "sudo /var/vcap/bosh/bin/monit "

// Jobs is what monit summary printed.
type Jobs string

// Jobs asks a BOSH instance for the state of its jobs.
func (s *Systems) Jobs(ctx context.Context, host string) (Jobs, error) {
	summary, err := s.Run(ctx, host, Monit+"summary")
	return Jobs(summary), err
}

// State is monit's word for a job, or "" if there is no such job.
func (j Jobs) State(job string) string {
	if row := regexp.MustCompile(`Process '` + regexp.QuoteMeta(job) + `' +(.*\S)`).FindStringSubmatch(string(j)); row != nil {
		return row[1]
	}
	return ""
}

// Running reports whether a job runs, with no action pending.
func (j Jobs) Running(job string) bool { return j.State(job) == "running" }

// Busy reports whether monit has yet to finish an action on a job, and so would refuse another.
func (j Jobs) Busy(job string) bool {
	return strings.HasSuffix(j.State(job), "pending") || strings.EqualFold(j.State(job), "initializing")
}
