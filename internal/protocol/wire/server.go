package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"sync"
)

// Server is the platform's end of the connection.
type Server struct {
	handlers sync.Map
	// calls has a *call for each ID that is in progress, or that was cancelled before it began.
	calls sync.Map
}

type handler func(context.Context, []byte) ([]byte, error)

type call struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// callFor is shared by Do and Cancel, since net/rpc may run them in either order.
func (s *Server) callFor(id uint64) *call {
	ctx, cancel := context.WithCancel(context.Background())
	stored, _ := s.calls.LoadOrStore(id, &call{ctx, cancel})
	return stored.(*call)
}

// Do answers a request. Only net/rpc calls it.
func (s *Server) Do(e Envelope, reply *[]byte) (err error) {
	answer, ok := s.handlers.Load(e.Op)
	if !ok {
		return fmt.Errorf("%s needs a part of the platform that the scenario did not ask for", e.Op)
	}
	c := s.callFor(e.ID)
	defer s.calls.Delete(e.ID)
	defer c.cancel()
	*reply, err = answer.(handler)(c.ctx, e.Body)
	return err
}

// Cancel ends the context of a request. Only net/rpc calls it.
func (s *Server) Cancel(id uint64, _ *bool) error {
	s.callFor(id).cancel()
	return nil
}

// Serve answers requests until in ends. It does not wait for calls in progress.
func (s *Server) Serve(in io.Reader, out io.WriteCloser) error {
	version.Handle(s, func(context.Context, None) (int, error) { return Version, nil })
	server := rpc.NewServer()
	if err := server.Register(s); err != nil {
		return fmt.Errorf("register the platform's operations: %w", err)
	}
	r, w := io.Pipe()
	go server.ServeConn(pipe{r, out})
	_, err := io.Copy(w, in)
	return errors.Join(err, w.Close())
}
