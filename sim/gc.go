package sim

import (
	"os"
	"runtime"
	"runtime/debug"
)

// gcPercent is the GOGC of the platform's processes, unless the judge sets one.
// Higher saves little more time, and takes a run beyond 750 MB.
const gcPercent = 150

// The sizes that the processes reach in any run.
const (
	apiServerHeap = 200 << 20
	otherHeap     = 80 << 20
)

// collectFrom puts off the first garbage collection until the process holds this many bytes.
// Most of what a process allocates while it starts lives on, so earlier collections would find little.
func collectFrom(bytes int64) {
	percent := debug.SetGCPercent(-1)
	if os.Getenv("GOGC") == "" {
		percent = gcPercent
	}
	limit := debug.SetMemoryLimit(bytes)
	// The first collection finds this object unreachable.
	runtime.AddCleanup(new(*byte), func(limit int64) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, limit)
}
