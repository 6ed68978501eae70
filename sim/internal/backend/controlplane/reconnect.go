package controlplane

import (
	"time"
	_ "unsafe" // For linkname.

	_ "k8s.io/client-go/tools/cache" // It defines longestReconnect.
)

// Reconnect is client-go's first wait before it lists and watches again. Jitter adds up to as much again.
const Reconnect = 800 * time.Millisecond

//go:linkname longestReconnect k8s.io/client-go/tools/cache.defaultBackoffMax
var longestReconnect time.Duration

// ReconnectPromptly keeps this process's informers from doubling that wait. A run restarts the API server several times within
// seconds, where production has days between them, and controllers would then be blind for up to a minute.
func ReconnectPromptly() { longestReconnect = Reconnect }
