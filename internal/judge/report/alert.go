package report

import "time"

// Alert is an alert that fired.
type Alert struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	// At is when it began to fire.
	At time.Time `json:"at"`
}
