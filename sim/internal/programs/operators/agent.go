package operators

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

const (
	// collectors is how many lists v2 keeps open on each node.
	collectors = 16
	// listTime is how long the list of a large cluster's pods occupies the API server. Priority and fairness lends seats at the same
	// interval, so the seats come free in a few waves and not all the time.
	listTime = 10 * time.Second
	// receiveWindow is smaller than the list of even one pod, so the API server cannot finish an answer that is not being read.
	receiveWindow = 1 << 10
)

// collectPods is a telemetry agent. v1 lists its own node's pods now and then. In v2 each collector lists every pod, over and over.
//
// A small cluster's list costs nothing, so v2 is slow to read it. The request then keeps its seat in priority and fairness
// as long as a large one would, and uses no CPU.
func collectPods(ctx context.Context, p *program.Process) error {
	c, err := slowClient(p.Kube)
	if err != nil {
		return fmt.Errorf("make a client: %w", err)
	}
	collect := func(address string, stall, pause time.Duration) {
		for {
			if err := listSlowly(ctx, c, address, stall); err != nil && ctx.Err() == nil {
				p.Log().Error("failed to list *v1.Pod", "error", err)
				poll.Pause(ctx, time.Second)
			}
			if !poll.Pause(ctx, pause) {
				return
			}
		}
	}
	pods := p.Kube.Host + "/api/v1/pods"
	if p.Tag == "v1" {
		p.Log().Info("collecting", "scope", "node")
		collect(pods+"?fieldSelector="+url.QueryEscape("spec.nodeName="+p.Getenv("NODE_NAME")), 0, 10*time.Second)
		return nil
	}
	p.Log().Info("collecting", "scope", "cluster", "collectors", collectors)
	var all sync.WaitGroup
	for range collectors {
		all.Go(func() { collect(pods, listTime, time.Millisecond) })
	}
	all.Wait()
	return nil
}

func slowClient(config *rest.Config) (*http.Client, error) {
	trust, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(config, &http.Transport{
		DialContext: config.Dial, TLSClientConfig: trust, DisableCompression: true,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: receiveWindow},
	})
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: transport}, nil
}

// listSlowly waits between the answer's header and its body.
func listSlowly(ctx context.Context, c *http.Client, address string, stall time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	poll.Pause(ctx, stall)
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return fmt.Errorf("read the list: %w", err)
	}
	return nil
}
