// Package hosts simulates machines that are reached by SSH. Each has a real SSH
// server and a real shell grammar, but its own commands and files: nothing
// typed there runs a program of the machine that relapse is on.
package hosts

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Fleet is the hosts of one platform.
type Fleet struct {
	Record record.Func
	Log    io.Writer
	hosts  []*Host
}

// Host is one machine.
type Host struct {
	Name    string
	Aliases []string
	Role    format.Role
	// IP is only a name for the host. Its SSH server listens on loopback.
	IP       string
	Password string
	// PasswordOnly refuses the operator's key.
	PasswordOnly bool

	fleet    *Fleet
	mu       sync.Mutex
	commands map[string]Command
	files    map[string]File
	// removed keeps what a deleted file stood for, so that writing it again restores it.
	removed map[string]File
}

// Command is a program on a host. An error is printed and gives status 1, unless it is an Exit.
type Command func(ctx context.Context, c *Call) error

// Exit is a status other than 0, with nothing more to say.
type Exit uint8

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", uint8(e)) }

// Call is one run of a command.
type Call struct {
	// Args leave out the command's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Host           *Host

	name, dir string
	session   *session
}

// Changed records that the command altered its host.
func (c *Call) Changed(verb, resource, name string) {
	c.session.changed(verb, resource, name, strings.Join(append([]string{c.name}, c.Args...), " "))
}

// ByOperator is false for the platform's own commands.
func (c *Call) ByOperator() bool { return c.session.operator }

// User is who runs the command, after any sudo.
func (c *Call) User() string { return c.session.user }

// BOSHUser is the account that bosh ssh logs in to.
const BOSHUser = "bosh_5f3c9a1e7d24b80"

// Login is who opened the session. It is empty for the platform's own commands.
func (c *Call) Login() string { return c.session.login }

// ReadLine asks the user for a line, for a command that has a prompt of its own.
func (c *Call) ReadLine(prompt string) (string, error) { return c.session.input.line(prompt) }

// Add makes a host that has the common commands.
func (f *Fleet) Add(name string, role format.Role, ip string, aliases ...string) *Host {
	h := &Host{
		Name: name, Role: role, IP: ip, Aliases: append(aliases, ip), Password: rand.Text(),
		fleet: f, commands: commonCommands(), files: map[string]File{}, removed: map[string]File{},
	}
	f.hosts = append(f.hosts, h)
	return h
}

// Hosts lists the hosts in the order that they were added.
func (f *Fleet) Hosts() []*Host { return f.hosts }

// Find looks a host up by name, alias or address.
func (f *Fleet) Find(name string) (*Host, bool) {
	for _, h := range f.hosts {
		if h.Name == name || slices.Contains(h.Aliases, name) {
			return h, true
		}
	}
	return nil, false
}

// Command installs a program. It can be called by its base name from any directory.
func (h *Host) Command(name string, run Command) {
	if path.IsAbs(name) {
		h.Mount(name, Text("#!/bin/sh\n"))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commands[path.Base(name)] = run
}

func (h *Host) command(name string) Command {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.commands[path.Base(name)]
}

// Run interprets a script for the platform itself, so nothing is recorded.
func (h *Host) Run(ctx context.Context, script string) (output string, status int) {
	out := tailbuf.New(1 << 20)
	s := &session{host: h, user: "root", stdout: out, stderr: out, input: plainInput(strings.NewReader(""))}
	status = s.script(ctx, script, nil)
	return out.String(), status
}
