package controlplane

import (
	"time"
	_ "unsafe" // For linkname.

	_ "k8s.io/client-go/tools/cache" // It defines longestReconnect.

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

//go:linkname longestReconnect k8s.io/client-go/tools/cache.defaultBackoffMax
var longestReconnect time.Duration

// ReconnectPromptly keeps this process's informers from doubling their wait after each failure. A run restarts the API server several
// times within seconds, where production has days between them, and controllers would then be blind for up to a minute.
func ReconnectPromptly() { longestReconnect = backend.Reconnect }
