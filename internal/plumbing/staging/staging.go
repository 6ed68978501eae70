//go:build staging

// Package staging keeps two modules in go.mod. Kubernetes asks for its staging modules at
// v0.0.0, which does not exist, and go mod tidy would drop the two that nothing links.
package staging

import (
	_ "k8s.io/cri-streaming/pkg/streaming"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
