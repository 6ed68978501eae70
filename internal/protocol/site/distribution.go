package site

import (
	"slices"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Distribution is the product that built a cluster. It decides what the hosts have, and how the control plane runs on them.
type Distribution string

// The distributions.
const (
	// Kubeadm runs the control plane and etcd as static pods.
	Kubeadm Distribution = "kubeadm"
	// TKGI runs them as monit's jobs on BOSH VMs.
	TKGI Distribution = "tkgi"
)

// Distributions lists them all.
var Distributions = []Distribution{Kubeadm, TKGI}

// UnmarshalText checks it as it is read. Empty text is no distribution in particular.
func (d *Distribution) UnmarshalText(data []byte) error {
	*d = Distribution(data)
	if *d != "" && !slices.Contains(Distributions, *d) {
		return text.Unknown("distribution", string(data), []string{string(Kubeadm), string(TKGI)})
	}
	return nil
}

// Among chooses the distribution of an incident that has these. That is the site's own if it is among them, and otherwise the first.
func (s Site) Among(has ...Distribution) Distribution {
	if slices.Contains(has, s.Distribution) {
		return s.Distribution
	}
	return has[0]
}
