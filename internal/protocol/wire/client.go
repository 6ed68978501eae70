package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"sync/atomic"
)

// ErrGone means that the platform process has ended.
var ErrGone = errors.New("the platform process ended")

// pipe joins the two directions of a connection.
type pipe struct {
	io.Reader
	io.WriteCloser
}

// Client is the judge's end of the connection.
type Client struct {
	rpc    *rpc.Client
	lastID atomic.Uint64
}

// NewClient talks to a platform over two pipes.
func NewClient(replies io.Reader, requests io.WriteCloser) *Client {
	return &Client{rpc: rpc.NewClient(pipe{replies, requests})}
}

// Close tells the platform to end.
func (c *Client) Close() error { return c.rpc.Close() }

// CheckVersion refuses a platform that was built from another version of this package.
func (c *Client) CheckVersion(ctx context.Context) error {
	theirs, err := version.Call(ctx, c, None{})
	if err != nil {
		return fmt.Errorf("ask the relapse binary for its protocol: %w", err)
	}
	if theirs != Version {
		return fmt.Errorf("the relapse binary speaks protocol %d, and this harness package %d: use the same release of both", theirs, Version)
	}
	return nil
}

func (c *Client) call(ctx context.Context, op string, body []byte) ([]byte, error) {
	var reply []byte
	id := c.lastID.Add(1)
	call := c.rpc.Go("Server.Do", Envelope{Op: op, Body: body, ID: id}, &reply, nil)
	select {
	case <-ctx.Done():
		// A platform that has stopped reading must not hold up the caller.
		go c.rpc.Go("Server.Cancel", id, new(bool), nil)
		return nil, ctx.Err()
	case <-call.Done:
	}
	if refused, ok := errors.AsType[rpc.ServerError](call.Error); ok {
		return nil, refused
	}
	if call.Error != nil {
		return nil, ErrGone
	}
	return reply, nil
}
