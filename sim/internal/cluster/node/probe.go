package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

// eagerProbe is how often a container is probed until it is first ready, whatever its period.
const eagerProbe = 25 * time.Millisecond

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func (c *container) watchReadiness(ctx context.Context, place network.Place) {
	probe := c.spec.ReadinessProbe
	if probe == nil {
		return
	}
	ready, failures := false, int32(0)
	for wait := seconds(probe.InitialDelaySeconds); poll.Pause(ctx, wait); {
		if failures++; c.probe(ctx, place, probe) == nil {
			failures = 0
		}
		if now := failures == 0 || ready && failures < probe.FailureThreshold; now != ready {
			ready = now
			c.update(func(s *corev1.ContainerStatus) { s.Ready = now })
		}
		if wait = seconds(probe.PeriodSeconds); !ready {
			wait = min(wait, eagerProbe*time.Duration(1+failures/10))
		}
	}
}

func (c *container) watchLiveness(ctx context.Context, place network.Place, kill func()) {
	probe := c.spec.LivenessProbe
	if probe == nil || !poll.Pause(ctx, seconds(probe.InitialDelaySeconds)) {
		return
	}
	for failures := int32(0); poll.Pause(ctx, seconds(probe.PeriodSeconds)); {
		if failures++; c.probe(ctx, place, probe) == nil {
			failures = 0
		} else if failures >= probe.FailureThreshold {
			kill()
		}
	}
}

// probe runs an HTTP or TCP probe. The other kinds pass, since a container has no shell here.
func (c *container) probe(ctx context.Context, place network.Place, probe *corev1.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, seconds(probe.TimeoutSeconds))
	defer cancel()
	dial := c.pod.node.Network.Dialer(network.Place{IP: IP(c.pod.node.index)}, "")
	switch {
	case !strings.HasPrefix(c.spec.Image, fixture.Registry):
		// A stranger's image idles, and has nothing to answer with.
	case probe.TCPSocket != nil:
		conn, err := dial(ctx, "tcp", c.address(place, probe.TCPSocket.Port))
		if err != nil {
			return err
		}
		conn.Close()
	case probe.HTTPGet != nil:
		get := probe.HTTPGet
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.ToLower(string(get.Scheme))+"://"+c.address(place, get.Port)+get.Path, nil)
		if err != nil {
			return err
		}
		// A kubelet does not verify the certificates of probes either.
		transport := &http.Transport{DialContext: dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		resp.Body.Close()
		if resp.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("HTTP probe failed with statuscode: %d", resp.StatusCode)
		}
	}
	return nil
}

func (c *container) address(place network.Place, port intstr.IntOrString) string {
	number := port.IntValue()
	for _, declared := range c.spec.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			number = int(declared.ContainerPort)
		}
	}
	return net.JoinHostPort(place.IP.String(), strconv.Itoa(number))
}
