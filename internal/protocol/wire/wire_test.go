package wire

import (
	"context"
	"io"
	"net/rpc"
	"testing"

	. "github.com/onsi/gomega"
)

const work Op[None, None] = "work"

// connect joins a client to a server over two pipes, until the test ends.
func connect(t *testing.T, serve func(in io.Reader, out io.WriteCloser) error) *Client {
	requestsIn, requestsOut := io.Pipe()
	repliesIn, repliesOut := io.Pipe()
	served := make(chan error, 1)
	go func() { served <- serve(requestsIn, repliesOut) }()
	client := NewClient(repliesIn, requestsOut)
	t.Cleanup(func() {
		g := NewWithT(t)
		g.Expect(client.Close()).To(Succeed())
		g.Eventually(served, "1m").Should(Receive(BeNil()))
	})
	return client
}

func TestTheCurrentServerPassesTheVersionCheck(t *testing.T) {
	client := connect(t, new(Server).Serve)
	NewWithT(t).Expect(client.CheckVersion(t.Context())).To(Succeed())
}

func TestAnOlderOrANewerServerIsRefused(t *testing.T) {
	for _, theirs := range []int{Version - 1, Version + 1} {
		var other Server
		version.Handle(&other, func(context.Context, None) (int, error) { return theirs, nil })
		// Serve would answer with this package's version.
		client := connect(t, func(in io.Reader, out io.WriteCloser) error {
			server := rpc.NewServer()
			if err := server.Register(&other); err != nil {
				return err
			}
			server.ServeConn(pipe{in, out})
			return nil
		})
		NewWithT(t).Expect(client.CheckVersion(t.Context())).To(MatchError(ContainSubstring("speaks protocol %d,", theirs)))
	}
}

func TestCancellingACallEndsTheHandlersContext(t *testing.T) {
	g := NewWithT(t)
	var server Server
	began := make(chan context.Context, 1)
	work.Handle(&server, func(ctx context.Context, _ None) (None, error) {
		began <- ctx
		// The handler outlasts the call, since its return would end its context too.
		<-t.Context().Done()
		return None{}, nil
	})
	client := connect(t, server.Serve)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan error, 1)
	go func() {
		_, err := work.Call(ctx, client, None{})
		returned <- err
	}()

	var handling context.Context
	g.Eventually(began, "1m").Should(Receive(&handling))
	g.Expect(handling.Err()).To(Succeed())
	cancel()
	g.Eventually(returned, "1m").Should(Receive(MatchError(context.Canceled)))
	g.Eventually(handling.Done(), "1m").Should(BeClosed())
}

func TestACancelThatOvertakesItsCallStillCancelsIt(t *testing.T) {
	g := NewWithT(t)
	var server Server
	work.Handle(&server, func(ctx context.Context, _ None) (None, error) { return None{}, ctx.Err() })
	client := connect(t, server.Serve)

	const firstCall uint64 = 1
	g.Expect(client.rpc.Call("Server.Cancel", firstCall, new(bool))).To(Succeed())
	g.Expect(work.Call(t.Context(), client, None{})).Error().To(MatchError(rpc.ServerError(context.Canceled.Error())))
	g.Expect(work.Call(t.Context(), client, None{})).Error().To(Succeed(), "the next call is not cancelled")
}
