package kind

import (
	"sync"
)

// saveLogs is for the run's own logs. A node that has no agent, or has lost it, has nothing to give.
func (c *Cluster) saveLogs() {
	var saving sync.WaitGroup
	for _, n := range c.nodes {
		saving.Go(func() {
			if n.Agent == nil {
				return
			}
			log, _ := shell(n, "journalctl --no-pager --unit kubelet --unit containerd --lines 2000; tail -n 500 /var/log/containers/*")
			_, _ = c.Log("node-" + n.name).Write(log)
		})
	}
	saving.Wait()
}

// RotateLogs empties the journal and the log of every container.
func (c *Cluster) RotateLogs() error {
	c.saveLogs()
	return c.onEachNode(func(_ int, n *node) error {
		_, err := shell(n, `find /var/log/pods -ignore_readdir_race -name '*.log' -exec truncate --no-create --size 0 {} +
journalctl --quiet --rotate --vacuum-size=1`)
		return err
	})
}
