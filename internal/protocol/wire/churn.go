package wire

// HostProcess is a process that a host supervises.
type HostProcess struct {
	Host, Name string
	// Files are the files and folders that it reads as it starts. A folder ends with a slash.
	Files []string
	// Outdated says that one of them is known to have changed since it started, whatever the records say.
	Outdated bool
}

// Restarted is how a restart has ended.
type Restarted struct {
	// Failure is the process's own error. It is empty if the process works.
	Failure string
}

// RestartedWith is the end of a restart in which the process gave this error, or none.
func RestartedWith(failure error) Restarted {
	if failure == nil {
		return Restarted{}
	}
	return Restarted{Failure: failure.Error()}
}

// The operations with which the judge does what the next week would.
const (
	// Processes lists the running processes that read files as they start.
	Processes Op[None, []HostProcess] = "hosts.processes"
	// Restart stops a process and starts it again.
	Restart Op[HostProcess, Restarted] = "hosts.restart"
	// RotateLogs empties the logs of every container and host.
	RotateLogs Op[None, None] = "logs.rotate"
)
