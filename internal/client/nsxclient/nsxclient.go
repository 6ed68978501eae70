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
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// The bounds on what a manager can make the client hold. A real page has at most 1000 objects.
const (
	largestAnswer = 16 << 20
	mostItems     = 50_000
	mostPages     = 1000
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
	transport := &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment}
	return &Client{endpoint: endpoint, http: &http.Client{Timeout: 30 * time.Second, Transport: transport}}, nil
}

// Path puts a path below /api/v1, unless it belongs to the Policy API.
func Path(path string) string {
	path = strings.TrimPrefix(path, "/")
	if strings.HasPrefix(path, "policy/api/") {
		return "/" + path
	}
	return "/api/v1/" + strings.TrimPrefix(path, "api/v1/")
}

// Do sends one request, and returns the response's body.
func (c *Client) Do(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	path = Path(path)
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
		case !refusal.passes(method) || pause > 4*time.Second || !poll.Pause(ctx, pause):
			return nil, fmt.Errorf("%s %s: %w", method, path, err)
		}
	}
	return nil, c.refused
}

// passes reports whether a request is worth sending again. VMware's own client retries these statuses too:
// https://github.com/vmware/terraform-provider-nsxt/blob/master/nsxt/provider.go
// A write that met a gateway's timeout may have been made, so it is not repeated.
func (r Refusal) passes(method string) bool {
	busy := r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable
	return busy || r.Status == http.StatusGatewayTimeout && method == http.MethodGet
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
	data, err := io.ReadAll(io.LimitReader(resp.Body, largestAnswer+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	case resp.StatusCode != http.StatusOK:
		refusal := Refusal{Status: resp.StatusCode}
		_ = json.Unmarshal(data, &refusal) // A proxy's refusal is not JSON, and its status says enough.
		return nil, refusal
	case len(data) > largestAnswer:
		return nil, fmt.Errorf("%s %s: the answer is larger than %d MiB", method, path, largestAnswer>>20)
	}
	return data, nil
}

// Get reads one object.
func Get[T any](ctx context.Context, c *Client, path string) (object T, err error) {
	data, err := c.Do(ctx, http.MethodGet, path, nil)
	if err != nil {
		return object, err
	}
	if err := json.Unmarshal(data, &object); err != nil {
		return object, fmt.Errorf("reading NSX's answer to %s: %w", path, err)
	}
	return object, nil
}

// List reads every page of a collection. An answer that is not such a page is an error, and never an empty list.
func List[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	var all []T
	seen := map[string]bool{}
	for query := ""; ; {
		page, err := Get[struct {
			Results []*T
			Cursor  string
		}](ctx, c, path+query)
		switch {
		case err != nil:
			return nil, err
		case page.Results == nil || slices.Contains(page.Results, nil):
			return nil, fmt.Errorf("NSX's answer to %s is not a list of objects", path)
		case seen[page.Cursor]:
			return nil, fmt.Errorf("NSX's answer to %s repeats a cursor, so its list has no end", path)
		case len(all)+len(page.Results) > mostItems || len(seen) > mostPages:
			return nil, fmt.Errorf("NSX's answer to %s is too long", path)
		}
		for _, item := range page.Results {
			all = append(all, *item)
		}
		// Only the cursor tells the last page: an earlier one can be empty.
		if page.Cursor == "" {
			return all, nil
		}
		seen[page.Cursor] = true
		query = "?cursor=" + url.QueryEscape(page.Cursor)
	}
}
