package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// Alert is an alert that fired.
type Alert struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// At is when it began to fire.
	At time.Time `json:"at"`
	// Resolved is when it stopped, if it did so during the run.
	Resolved time.Time `json:"resolved,omitzero"`
	// Delivered is when the webhook's receiver accepted it.
	Delivered time.Time `json:"delivered,omitzero"`
	// Expected is true if the run was waiting for an alert of this name.
	Expected bool `json:"expected,omitempty"`
	// Exempt is true if it may fire on a healthy system.
	Exempt bool `json:"exempt,omitempty"`
	// Delay is missing if there was no fault, or if the alert's condition held before the fault.
	Delay *AlertDelay `json:"delay,omitempty"`
}

// AlertDelay is the time from the fault to an alert, in seconds.
type AlertDelay struct {
	// Seconds is what the run measured, with the rule's timers shortened.
	Seconds float64 `json:"seconds"`
	// Production is the estimate with the rule's own "for".
	Production float64 `json:"production"`
	// ProductionAtMost also allows for the rule's range windows to fill.
	ProductionAtMost float64 `json:"productionAtMost"`
}

// RuleDoubt is an alerting rule that stayed silent in a run, and might fire in production.
type RuleDoubt struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// String gives the alert as a series, without the labels that only say where it was scraped.
func (a Alert) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(a.Labels)) {
		if !slices.Contains([]string{"alertname", "job", "severity", "uid", "metrics_path"}, name) {
			pairs = append(pairs, fmt.Sprintf("%s=%q", name, a.Labels[name]))
		}
	}
	if len(pairs) == 0 {
		return a.Name
	}
	return a.Name + "{" + strings.Join(pairs, ", ") + "}"
}

// InProduction gives the estimate as "5m2s", or as "5m2s to 10m2s".
func (d AlertDelay) InProduction() string {
	format := func(seconds float64) string {
		return model.Duration(time.Duration(seconds * float64(time.Second)).Round(time.Second)).String()
	}
	if d.ProductionAtMost > d.Production {
		return format(d.Production) + " to " + format(d.ProductionAtMost)
	}
	return format(d.Production)
}
