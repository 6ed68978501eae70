package kind

import "errors"

// RotateLogs empties the log of every container but the control plane's, which a run's logs need.
func (c *Cluster) RotateLogs() (err error) {
	for _, node := range c.nodes {
		_, failure := shell(node, "find /var/log/pods -name '*.log' ! -path '*/kube-system_kube-[acs]*' -exec truncate --size 0 {} +")
		err = errors.Join(err, failure)
	}
	return err
}
