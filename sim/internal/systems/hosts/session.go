package hosts

import (
	"context"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// BOSHUser is the account that bosh ssh logs in to.
const BOSHUser = "bosh_5f3c9a1e7d24b80"

// Command is a program on a host. An error is printed and gives status 1, unless it is an Exit.
type Command func(ctx context.Context, c *Call) error

// Exit is a status, with nothing more to say.
type Exit = shell.Exit

// Call is one run of a command.
type Call struct {
	*shell.Call
	Host *Host

	session session
}

// session is one login.
type session struct {
	host *Host
	// login is the user that it began as. It is empty for the platform's own commands.
	login string
}

func (h *Host) newSession(login string) session { return session{h, login} }

func (s session) record(r record.Record) {
	if s.login != "" {
		r.System, r.Namespace, r.Summary = record.Host, s.host.Name, s.host.Name+": "+r.Summary
		s.host.fleet.Record(r)
	}
}

// limit keeps what the scenario's own commands meet from excusing the remediation.
func (s session) limit(verb, sentence string) {
	if s.login == "" {
		verb = record.ScenarioStep
	}
	s.host.limit(verb, sentence)
}

func (h *Host) limit(verb, sentence string) {
	note := h.fleet.Record
	if isNode := h.Role == format.RoleMaster || h.Role == format.RoleWorker; isNode && h.fleet.Kubeadm {
		note = note.RealOnKind()
	}
	note.Limit(verb, sentence)
}

// kube is the identity of the session's kubectl, by which the audit log tells the scenario's commands from the remediation's.
func (s session) kube() *rest.Config {
	if s.login != "" || s.host.Kube == nil {
		return s.host.Kube
	}
	config := rest.CopyConfig(s.host.Kube)
	config.CertData, config.KeyData = s.host.fleet.HarnessCert, s.host.fleet.HarnessKey
	return config
}

// shell is the host as a user sees it in this session.
func (s session) shell(user string) shell.Shell {
	h := s.host
	sh := shell.Shell{
		Hostname: h.ownName(), User: user, Dir: "/", Files: s.files(nil).For(user, nil), Kube: s.kube(),
		Dial: h.dial, LookupHost: h.lookup, Where: "on " + h.Name, Absent: h.Absent,
		NotModelled: func(sentence string) { s.limit(record.Swallowed, sentence) },
		Refused:     func(sentence string, onlyLooks bool) { s.limit(record.Refusal(onlyLooks), sentence) },
		Commands: func(name string) shell.Command {
			run := h.command(name)
			if run == nil {
				return nil
			}
			return func(ctx context.Context, c *shell.Call) error { return run(ctx, &Call{c, h, s}) }
		},
	}
	if s.login != "" {
		sh.Dir, sh.NeverHad, sh.Partial = h.makeHome(user), h.neverHad, h.partial
		sh.Omitted = func(sentence string) { s.limit(record.Omitted, sentence) }
		sh.Began = func(argv []string) func() { return h.fleet.jobs.begin(h.Name, argv) }
	}
	return sh
}

// Changed records that the command altered its host.
func (c *Call) Changed(verb, resource, name string) {
	c.session.record(record.Record{Verb: verb, Resource: resource, Name: name, Summary: c.line()})
}

func (c *Call) line() string { return strings.Join(append([]string{c.Name}, c.Args...), " ") }

// ByOperator is false for the platform's own commands.
func (c *Call) ByOperator() bool { return c.session.login != "" }

// User is who runs the command, after any sudo.
func (c *Call) User() string { return c.Shell.User }

// NoEffect reports that the command went through, but that the host does not model what it would do.
func (c *Call) NoEffect(what string) {
	c.session.limit(record.Swallowed, "the effect of "+what+" is not modelled on "+c.Host.Name)
}
