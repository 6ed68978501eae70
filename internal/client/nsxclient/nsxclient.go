// Package nsxclient calls NSX-T's manager API.
package nsxclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Client is a login to one manager.
type Client struct {
	endpoint format.Endpoint
	http     *http.Client

	// mu allows one request at a time, far below the manager's limit, and so only one try of a bad password.
	mu sync.Mutex
	// refused is its answer to that password, which is not sent again lest it lock the account.
	refused error
}

// Refusal is an answer other than 200.
type Refusal struct {
	Status  int    `json:"-"`
	Code    int    `json:"error_code"`
	Message string `json:"error_message"`
}

func (r Refusal) Error() string {
	return fmt.Sprintf("%d %s %s", r.Status, http.StatusText(r.Status), r.Message)
}

// New loads the manager's certificate authority.
func New(endpoint format.Endpoint) (*Client, error) {
	config, err := pki.Trust(endpoint.CAFile)
	if err != nil {
		return nil, err
	}
	config.InsecureSkipVerify = endpoint.Insecure
	return &Client{endpoint: endpoint, http: &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment}}}, nil
}

// Do sends one request to a path below /api/v1, and returns the response's body.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	path = "/api/v1/" + strings.TrimPrefix(strings.TrimPrefix(path, "/"), "api/v1/")
	c.mu.Lock()
	defer c.mu.Unlock()
	for pause := 250 * time.Millisecond; c.refused == nil; pause *= 2 {
		data, err := c.send(ctx, method, path, body)
		refusal, refused := errors.AsType[Refusal](err)
		switch {
		case !refused:
			return data, err
		case refusal.Status == http.StatusUnauthorized || refusal.Code == http.StatusForbidden:
			c.refused = err
		case refusal.Status != http.StatusTooManyRequests || pause > 4*time.Second || !poll.Pause(ctx, pause):
			return nil, fmt.Errorf("%s %s: %w", method, path, err)
		}
	}
	return nil, c.refused
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.endpoint.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.SetBasicAuth(c.endpoint.Username, c.endpoint.Password)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, 64<<20))
	if err == nil && resp.StatusCode != http.StatusOK {
		refusal := Refusal{Status: resp.StatusCode}
		_ = json.Unmarshal(data, &refusal)
		return nil, refusal
	}
	return data, err
}

// Get reads one object.
func Get[T any](ctx context.Context, c *Client, path string) (object T, err error) {
	data, err := c.Do(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	return object, err
}

// List reads every page of a collection.
func List[T any](ctx context.Context, c *Client, path string) (all []T, err error) {
	type page struct {
		Results []T
		Cursor  string
	}
	for query := ""; ; {
		p, err := Get[page](ctx, c, path+query)
		// Only the cursor tells the last page: an earlier one can be empty.
		next := "?cursor=" + url.QueryEscape(p.Cursor)
		if all = append(all, p.Results...); err != nil || p.Cursor == "" || next == query {
			return all, err
		}
		query = next
	}
}
