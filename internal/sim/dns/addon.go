package dns

import (
	_ "embed"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/kube"
	"github.com/relapse-harness/relapse/internal/sim/network"
)

// Deployment and its Service have the same name.
var Deployment = client.ObjectKey{Namespace: "kube-system", Name: "kube-dns"}

//go:embed addon.yaml
var manifests string

// Addon is how the cluster's DNS is deployed.
type Addon struct {
	Node     string
	Deadline time.Duration
	// Revision starts a new rollout when it changes.
	Revision string
}

// Manifests are the add-on's objects.
func (a Addon) Manifests() string {
	return kube.Render(manifests, struct {
		Addon
		IP string
	}{a, network.DNSIP})
}
