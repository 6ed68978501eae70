package alerts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/common/model"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const (
	// groupWait lets the alerts of one round go out together.
	groupWait = 100 * time.Millisecond
	// groupInterval bounds the attempts at one notification, and is the wait after a failed one. It is Alertmanager's least timeout.
	groupInterval = 10 * time.Second
)

// notice is an alert in the report, and on its way to the receiver. The Watch's lock guards it.
type notice struct {
	report.Alert
	generatorURL string
	// offered is true once a notification has held it as firing, and settled once nothing more is to be sent about it.
	offered, settled bool
}

// due reports whether the receiver has yet to learn the alert's present state.
func (n *notice) due() bool { return !n.settled && (n.Delivered.IsZero() || !n.Resolved.IsZero()) }

// payload is version 4 of https://prometheus.io/docs/alerting/latest/configuration/#webhook_config.
type payload struct {
	Receiver           string            `json:"receiver"`
	Status             model.AlertStatus `json:"status"`
	Alerts             []payloadAlert    `json:"alerts"`
	GroupLabels        map[string]string `json:"groupLabels"`
	CommonLabels       map[string]string `json:"commonLabels"`
	CommonAnnotations  map[string]string `json:"commonAnnotations"`
	ExternalURL        string            `json:"externalURL"`
	Version            string            `json:"version"`
	GroupKey           string            `json:"groupKey"`
	TruncatedAlerts    int               `json:"truncatedAlerts"`
	NotificationReason string            `json:"notification_reason"`
	RouteLabels        struct{}          `json:"routeLabels"`
}

type payloadAlert struct {
	Status       model.AlertStatus `json:"status"`
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL"`
	Fingerprint  string            `json:"fingerprint"`
}

// notifier does what Alertmanager does with one route that groups by alertname and sends resolved alerts.
type notifier struct {
	url, token, externalURL string
	client                  *http.Client
	// interval is groupInterval, except in tests.
	interval time.Duration
	senders  sync.WaitGroup

	// mu is the Watch's lock. It guards the rest.
	mu     *sync.Mutex
	groups map[string][]*notice
	// held keeps the fault untreated while the run makes sure that it persists.
	held     bool
	failures int
	lastErr  error
}

// CheckWebhook checks the URL of a receiver.
func CheckWebhook(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("expected an http or https URL, such as http://127.0.0.1:9095/alerts")
	}
	return nil
}

// RedactWebhook hides the parts of a receiver's URL that can hold a token. Hosted receivers also keep one in the path.
func RedactWebhook(address string) string {
	const hidden = "xxxxx"
	parsed, err := url.Parse(address)
	if err != nil {
		return hidden
	}
	if parsed.User != nil {
		parsed.User = url.User(hidden)
	}
	if parsed.RawQuery != "" {
		parsed.RawQuery = hidden
	}
	local := parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback()
	if !local && len(parsed.Path) > 1 {
		parsed.Path = "/" + hidden
	}
	return parsed.String()
}

// add is called with the lock held.
func (n *notifier) add(ctx context.Context, added *notice) {
	_, known := n.groups[added.Name]
	n.groups[added.Name] = append(n.groups[added.Name], added)
	if known {
		return
	}
	n.senders.Go(func() {
		for poll.Pause(ctx, groupWait) {
			began := time.Now()
			if !n.flush(ctx, added.Name) {
				poll.Pause(ctx, n.interval-time.Since(began))
			}
		}
	})
}

// flush notifies the receiver if the group has changed. It returns false if the notification failed.
func (n *notifier) flush(ctx context.Context, name string) bool {
	n.mu.Lock()
	notices, message := n.prepare(name)
	n.mu.Unlock()
	if len(notices) == 0 {
		return true
	}
	if err := n.send(ctx, message); err != nil {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, sent := range notices {
		sent.settled = message.Alerts[i].Status == model.AlertResolved
		if sent.Delivered.IsZero() && !sent.settled {
			sent.Delivered = time.Now()
		}
	}
	return true
}

// prepare returns the alerts of a group that has changed, and their notification.
func (n *notifier) prepare(name string) ([]*notice, payload) {
	var notices []*notice
	for _, one := range n.groups[name] {
		// Alertmanager does not resolve an alert that the receiver never got.
		if one.offered && one.Delivered.IsZero() && !one.Resolved.IsZero() {
			one.settled = true
		}
		// An alert that fires again takes the place of its resolved self.
		same := slices.IndexFunc(notices, func(earlier *notice) bool { return maps.Equal(earlier.Labels, one.Labels) })
		if same >= 0 && !one.settled {
			notices[same].settled = true
			notices[same] = one
		} else if !one.settled {
			notices = append(notices, one)
		}
	}
	if n.held || !slices.ContainsFunc(notices, (*notice).due) {
		return nil, payload{}
	}
	message := payload{
		Version: "4", Receiver: "relapse", Status: model.AlertResolved, ExternalURL: n.externalURL,
		GroupKey: fmt.Sprintf("{}:{alertname=%q}", name), GroupLabels: map[string]string{model.AlertNameLabel: name},
		CommonLabels: maps.Clone(notices[0].Labels), CommonAnnotations: maps.Clone(notices[0].Annotations),
	}
	for _, one := range notices {
		item := payloadAlert{
			Status: model.AlertFiring, Labels: one.Labels, Annotations: one.Annotations, StartsAt: one.At.UTC(),
			GeneratorURL: one.generatorURL, Fingerprint: fmt.Sprintf("%016x", model.LabelsToSignature(one.Labels)),
		}
		// An alert that came and went while it was held back is still sent as firing first.
		if one.offered && !one.Resolved.IsZero() {
			item.Status, item.EndsAt = model.AlertResolved, one.Resolved.UTC()
		} else {
			message.Status = model.AlertFiring
		}
		one.offered = true
		message.Alerts = append(message.Alerts, item)
		maps.DeleteFunc(message.CommonLabels, func(key, value string) bool { return one.Labels[key] != value })
		maps.DeleteFunc(message.CommonAnnotations, func(key, value string) bool { return one.Annotations[key] != value })
	}
	message.NotificationReason = reasonOf(notices, message)
	return notices, message
}

// reasonOf says in Alertmanager's words what has changed since the group's last notification.
func reasonOf(notices []*notice, message payload) string {
	isNew := func(one *notice) bool { return one.Delivered.IsZero() }
	isKnown := func(one *notice) bool { return !one.Delivered.IsZero() }
	switch {
	case !slices.ContainsFunc(notices, isKnown):
		return "first notification"
	case slices.ContainsFunc(notices, isNew):
		return "new alerts added"
	case message.Status == model.AlertResolved:
		return "all alerts resolved"
	}
	return "some alerts resolved"
}

// send retries failed connections and 5xx answers, with Alertmanager's backoff, until the group's interval is over.
func (n *notifier) send(run context.Context, message payload) error {
	body, err := json.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode the notification: %w", err)
	}
	ctx, cancel := context.WithTimeout(run, n.interval)
	defer cancel()
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := n.post(ctx, body)
		n.mu.Lock()
		defer n.mu.Unlock()
		switch {
		case err == nil:
			return struct{}{}, nil
		case run.Err() != nil:
			err = errors.New("it had not answered when the run ended")
		case ctx.Err() != nil:
			err = fmt.Errorf("it did not answer within %s", n.interval)
		}
		n.failures++
		n.lastErr = err
		return struct{}{}, err
	})
	return err
}

func (n *notifier) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if n.token != "" {
		request.Header.Set("Authorization", "Bearer "+n.token)
	}
	response, err := n.client.Do(request)
	if err != nil {
		// The URL is left out, since it may hold a token.
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	switch response.StatusCode / 100 {
	case 2:
		return nil
	case 5:
		return fmt.Errorf("it answered %s", response.Status)
	}
	return backoff.Permanent(fmt.Errorf("it answered %s", response.Status))
}

// failureSummary describes the failed attempts, if there were any. It is called with the lock held.
func (n *notifier) failureSummary() string {
	if n.failures == 0 {
		return ""
	}
	var lost []string
	for _, name := range slices.Sorted(maps.Keys(n.groups)) {
		if !slices.ContainsFunc(n.groups[name], func(one *notice) bool { return !one.Delivered.IsZero() }) {
			lost = append(lost, name)
		}
	}
	summary := fmt.Sprintf("the alert webhook's receiver failed %d of the attempts to notify it; the last time, %v", n.failures, n.lastErr)
	if len(lost) > 0 {
		summary += "; it never accepted " + text.Some(lost)
	}
	return summary
}
