package clock

import (
	"fmt"
	"os"
	"runtime"
)

// runnablePerCore is how many threads are running or waiting to, for each core. It is 0 on a system that does not say.
// See https://man7.org/linux/man-pages/man5/proc_loadavg.5.html.
func runnablePerCore() float64 {
	data, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return 0
	}
	var average float64
	var runnable int
	if _, err := fmt.Sscanf(string(data), "%f %f %f %d/", &average, &average, &average, &runnable); err != nil {
		return 0
	}
	return float64(runnable) / float64(runtime.NumCPU())
}
