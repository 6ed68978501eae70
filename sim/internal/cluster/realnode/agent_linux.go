package realnode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/pkg/sftp"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// agent is the node's end.
type agent struct {
	files    files
	services services
	// accounts is held while one is looked up or made.
	accounts sync.Mutex

	lastID   atomic.Int64
	sessions sync.Map
}

// Handle adds the agent's operations to a server in the node.
func Handle(server *wire.Server) {
	a := &agent{}
	runScript.Handle(server, func(ctx context.Context, script Script) (result, error) {
		var stdout, stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script.Text, "sh"}, script.Args...)...)
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		err := cmd.Run()
		return result{stdout.Bytes(), stderr.Bytes(), err != nil}, nil
	})
	readState.Handle(server, func(context.Context, wire.None) (State, error) {
		return State{Files: a.files.list(), Services: a.services.list(), Altered: a.files.altered()}, nil
	})
	restart.Handle(server, func(ctx context.Context, name string) (wire.Restarted, error) {
		return wire.RestartedWith(restartService(ctx, name)), nil
	})
	open.Handle(server, func(_ context.Context, login Login) (int, error) {
		s, err := a.open(login)
		if err != nil {
			return 0, err
		}
		id := int(a.lastID.Add(1))
		a.sessions.Store(id, s)
		return id, nil
	})
	send.Handle(server, func(_ context.Context, in input) (wire.None, error) {
		return wire.None{}, a.with(in.Session, func(s *session) error { return s.take(in) })
	})
	hangUp.Handle(server, func(_ context.Context, id int) (wire.None, error) { return wire.None{}, a.with(id, (*session).hangUp) })
	receive.Handle(server, func(_ context.Context, id int) (events []Event, _ error) {
		err := a.with(id, func(s *session) error {
			events = append(events, <-s.events)
			for range len(s.events) {
				events = append(events, <-s.events)
			}
			if events[len(events)-1].Last {
				a.sessions.Delete(id)
			}
			return nil
		})
		return events, err
	})
}

func (a *agent) with(id int, use func(*session) error) error {
	s, found := a.sessions.Load(id)
	if !found {
		return errors.New("the session has ended")
	}
	return use(s.(*session))
}

// ServeFiles is the SFTP server of a session. kind's stock image has none.
func ServeFiles() error {
	server, err := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		return fmt.Errorf("serve SFTP: %w", err)
	}
	return nil
}
