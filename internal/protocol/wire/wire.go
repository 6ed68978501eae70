// Package wire is the protocol between the judge and its platform process.
// The platform reads requests from standard input and ends when that closes,
// which is how it notices the death of its parent.
package wire

import (
	"context"
	"encoding/json"
	"fmt"
)

// Version rises with every change to the operations. The judge and the platform must have the same.
const Version = 3

// Op names one operation and fixes its types.
type Op[Request, Response any] string

// None is an empty request or response.
type None struct{}

// Envelope carries one request.
type Envelope struct {
	Op   string
	Body []byte
	// ID lets the judge cancel the request.
	ID uint64
}

const version Op[None, int] = "version"

// Call performs the operation on the platform. If ctx ends first, the platform is told to stop working on it.
func (op Op[Request, Response]) Call(ctx context.Context, c *Client, request Request) (response Response, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return response, fmt.Errorf("encode the request for %s: %w", op, err)
	}
	reply, err := c.call(ctx, string(op), body)
	if err != nil {
		return response, err
	}
	if err := json.Unmarshal(reply, &response); err != nil {
		return response, fmt.Errorf("decode the response to %s: %w", op, err)
	}
	return response, nil
}

// Handle makes answer serve the operation. Its context ends when it returns, or when the judge gives up on the call.
func (op Op[Request, Response]) Handle(s *Server, answer func(context.Context, Request) (Response, error)) {
	s.handlers.Store(string(op), handler(func(ctx context.Context, body []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, fmt.Errorf("decode the request for %s: %w", op, err)
		}
		response, err := answer(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(response)
	}))
}
