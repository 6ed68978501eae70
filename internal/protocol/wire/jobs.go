package wire

// HostJob is a command that is running on a simulated host.
type HostJob struct {
	Host string
	Args []string
}

// HostJobs lists the commands that the remediation has running on the hosts.
const HostJobs Op[None, []*HostJob] = "hosts.jobs"
