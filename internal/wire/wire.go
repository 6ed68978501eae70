// Package wire is the protocol between the judge and its platform process.
// The platform reads requests from standard input and ends when that closes,
// which is how it notices the death of its parent.
package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"sync"
)

// ErrGone means that the platform process has ended.
var ErrGone = errors.New("the platform process ended")

// Op names one operation and fixes its types.
type Op[Request, Response any] string

// None is an empty request or response.
type None struct{}

// Envelope carries one request.
type Envelope struct {
	Op   string
	Body []byte
}

// Pipe joins the two directions of a connection.
type Pipe struct {
	io.Reader
	io.WriteCloser
}

// Call performs the operation on the platform.
func (op Op[Request, Response]) Call(ctx context.Context, c *rpc.Client, req Request) (resp Response, err error) {
	body, err := json.Marshal(req)
	if err != nil {
		return resp, err
	}
	var reply []byte
	select {
	case <-ctx.Done():
		return resp, ctx.Err()
	case call := <-c.Go("Server.Do", Envelope{string(op), body}, &reply, nil).Done:
		if refused, ok := errors.AsType[rpc.ServerError](call.Error); ok {
			return resp, refused
		} else if call.Error != nil {
			return resp, ErrGone
		}
	}
	return resp, json.Unmarshal(reply, &resp)
}

// Do performs an operation whose response does not matter.
func (op Op[Request, Response]) Do(ctx context.Context, c *rpc.Client, req Request) error {
	_, err := op.Call(ctx, c, req)
	return err
}

// Server answers operations.
type Server struct{ handlers sync.Map }

type handler func([]byte) ([]byte, error)

// Handle makes f answer the operation.
func (op Op[Request, Response]) Handle(s *Server, f func(Request) (Response, error)) {
	s.handlers.Store(string(op), handler(func(body []byte) ([]byte, error) {
		var req Request
		if err := json.Unmarshal(body, &req); err != nil {
			return nil, err
		}
		resp, err := f(req)
		if err != nil {
			return nil, err
		}
		return json.Marshal(resp)
	}))
}

// Do is the one method that net/rpc calls.
func (s *Server) Do(e Envelope, reply *[]byte) (err error) {
	h, ok := s.handlers.Load(e.Op)
	if !ok {
		return fmt.Errorf("%s needs a part of the platform that the scenario did not ask for", e.Op)
	}
	*reply, err = h.(handler)(e.Body)
	return err
}

// Serve answers requests until in ends. It does not wait for calls in progress.
func (s *Server) Serve(in io.Reader, out io.WriteCloser) error {
	server := rpc.NewServer()
	if err := server.Register(s); err != nil {
		return err
	}
	r, w := io.Pipe()
	go server.ServeConn(Pipe{r, out})
	_, err := io.Copy(w, in)
	return errors.Join(err, w.Close())
}
