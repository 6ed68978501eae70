// Package nsxclient calls NSX-T's manager API.
package nsxclient

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/pki"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// Client is a login to one manager.
type Client struct {
	endpoint format.Endpoint
	http     *http.Client
}

// New loads the manager's certificate authority.
func New(endpoint format.Endpoint) (*Client, error) {
	config, err := pki.Trust(endpoint.CAFile)
	if err != nil {
		return nil, err
	}
	return &Client{endpoint, &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment}}}, nil
}

// Do sends one request to a path below /api/v1, and returns the response's body.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	path = "/api/v1/" + strings.TrimPrefix(strings.TrimPrefix(path, "/"), "api/v1/")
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
		var refusal struct {
			Message string `json:"error_message"`
		}
		_ = json.Unmarshal(data, &refusal)
		return nil, fmt.Errorf("%s %s: %s %s", method, path, resp.Status, refusal.Message)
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
		if all = append(all, p.Results...); err != nil || p.Cursor == "" || len(p.Results) == 0 {
			return all, err
		}
		query = "?cursor=" + url.QueryEscape(p.Cursor)
	}
}
