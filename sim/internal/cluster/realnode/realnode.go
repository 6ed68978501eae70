// Package realnode is the way into a node that is a container. An agent in the node serves its operations, and the platform calls them.
package realnode

import (
	"context"
	"io"
	"io/fs"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Private is the node's folder of the run's own files. No session sees what is in it.
const Private = engine.NodeFolder

// Installed is the folder of the node's programs and libraries.
const Installed = "/usr"

// Login asks for a session.
type Login struct {
	// User is given an account if the node has none of that name.
	User string
	// Command is for the user's shell. Without one, the shell reads its input.
	Command string
	// SFTP has a file server take the shell's place.
	SFTP     bool
	Terminal *Terminal
	// Kubeconfig, if set, is what kubectl uses in this session. No other session can read it.
	Kubeconfig []byte
}

// Terminal describes the client's.
type Terminal struct {
	Name          string
	Width, Height int
}

// Event is one thing that has happened in a session.
type Event struct {
	Stdout, Stderr []byte
	// Command is a program that is starting, and Acts are what its arguments say that it does.
	Command []string
	Acts    []Act
	// Changed is a file as the session has left it.
	Changed *File
	// Transient are the units that systemd-run has left.
	Transient []string
	// Made are the files of a new account, which are not the session's doing.
	Made  []File
	Limit *Limit
	// Status is set when the command has ended. What it left in the background may cause more events.
	Status *int
	// Last says that no process of the session is left.
	Last bool
}

// Act is something done to a service or a container, in the words of a record.
type Act struct{ Verb, Resource, Name string }

// Limit is something that a real machine would have done, and a node does not.
type Limit struct {
	// What fits the sentence "... is not modelled".
	What      string
	Why       string
	OnlyLooks bool
}

// File is a file or a folder.
type File struct {
	Path string
	// Verb is how a session changed it: write, remove, chmod or chown.
	Verb string
	// Content only describes a link or a large file.
	Content []byte
	Mode    fs.FileMode
	Owner   string
	// Unlisted says that a State does not have the file.
	Unlisted bool
}

// State is what the judge compares.
type State struct {
	Files    []File
	Services []Service
	// Altered says, by path, how the sessions have left each of the other files under Installed that they changed.
	Altered map[string]string
}

// Service is a unit or a static pod.
type Service struct {
	Name             string
	Running, Enabled bool
	// Outdated lists what it read as it started, if any of that may have changed since.
	Outdated []string
}

type (
	// Script runs as root with all of the node's privileges.
	Script struct {
		Text string
		Args []string
	}
	result struct {
		Stdout, Stderr []byte
		Failed         bool
	}
	input struct {
		Session int
		Data    []byte
		End     bool
		Resize  *Terminal
	}
)

const (
	runScript wire.Op[Script, result]         = "node.run"
	readState wire.Op[wire.None, State]       = "node.state"
	restart   wire.Op[string, wire.Restarted] = "node.restart"
	open      wire.Op[Login, int]             = "session.open"
	send      wire.Op[input, wire.None]       = "session.send"
	receive   wire.Op[int, []Event]           = "session.receive"
	hangUp    wire.Op[int, wire.None]         = "session.hang-up"
)

// Node is the platform's end.
type Node struct{ Agent *wire.Client }

// ScriptError is the failure of a Script.
type ScriptError struct{ Stderr string }

func (e ScriptError) Error() string { return e.Stderr }

// Run returns what the script printed.
func (n Node) Run(ctx context.Context, script Script) ([]byte, error) {
	done, err := runScript.Call(ctx, n.Agent, script)
	if done.Failed {
		err = ScriptError{string(done.Stderr)}
	}
	return done.Stdout, err
}

// State reads the node's configuration, units and static pods.
func (n Node) State(ctx context.Context) (State, error) {
	return readState.Call(ctx, n.Agent, wire.None{})
}

// Restart starts a unit or a static pod anew, and waits until it works.
func (n Node) Restart(ctx context.Context, service string) (wire.Restarted, error) {
	return restart.Call(ctx, n.Agent, service)
}

// Session is one login.
type Session struct {
	agent *wire.Client
	id    int
}

// Open starts a session. Its events have to be received, up to the last.
func (n Node) Open(login Login) (Session, error) {
	id, err := open.Call(context.Background(), n.Agent, login)
	return Session{n.Agent, id}, err
}

// Receive waits for at least one event.
func (s Session) Receive() ([]Event, error) { return receive.Call(context.Background(), s.agent, s.id) }

// Feed passes on the command's input until either ends.
func (s Session) Feed(stdin io.Reader) {
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := stdin.Read(buffer)
		_, err := send.Call(context.Background(), s.agent, input{Session: s.id, Data: buffer[:n], End: readErr != nil})
		if readErr != nil || err != nil {
			return
		}
	}
}

// Resize does nothing to a session that has ended.
func (s Session) Resize(to Terminal) {
	_, _ = send.Call(context.Background(), s.agent, input{Session: s.id, Resize: &to})
}

// HangUp ends the command, unless it has ended.
func (s Session) HangUp() { _, _ = hangUp.Call(context.Background(), s.agent, s.id) }
