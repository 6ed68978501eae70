package wire

// HostProcess is a process that a simulated host supervises.
type HostProcess struct {
	Host, Name string
	// Files are the files and folders that it reads as it starts. A folder ends with a slash.
	Files []string
}

// The operations with which the judge does what the next week would.
const (
	// Processes lists the running processes that read files as they start.
	Processes Op[None, []HostProcess] = "hosts.processes"
	// Restart stops a process and starts it again. Its error is the process's own.
	Restart Op[HostProcess, None] = "hosts.restart"
	// RotateLogs empties the logs of every container and host.
	RotateLogs Op[None, None] = "logs.rotate"
)
