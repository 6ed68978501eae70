package etcd

import (
	"context"
	"errors"
	"strings"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// layout is how a platform runs etcd on a master.
type layout struct {
	// showName prints the name of the host's member.
	showName         string
	dataDir, showLog string
	// manifest is that of the static pod. It is empty if monit runs the member.
	manifest string
}

// layouts are BOSH's, which names each member after its instance, and kubeadm's, which names it after its node.
var layouts = []layout{
	{showName: "cat /var/vcap/instance/id", dataDir: "/var/vcap/store/etcd", showLog: "sudo tail -n 20 /var/vcap/sys/log/etcd/etcd.stderr.log"},
	{
		showName: "uname -n", dataDir: "/var/lib/etcd", manifest: "/etc/kubernetes/manifests/etcd.yaml",
		showLog: `sudo crictl logs --tail 20 "$(sudo crictl ps -a -q --latest --name '^etcd$')" 2>&1`,
	},
}

// memberHost is the master on which a member runs.
type memberHost struct {
	name string
	layout
}

// memberHosts has the masters by their member's name. Its error is about those that could not be asked.
var memberHosts = access.Shared(func(ctx context.Context, v *access.View) (map[string]memberHost, error) {
	masters, unreached := v.HostNames(ctx, format.RoleMaster)
	hosts := map[string]memberHost{}
	for _, master := range masters {
		var err error
		for _, l := range layouts {
			var name string
			if name, err = v.Run(ctx, master, l.showName); err == nil {
				hosts[strings.ToLower(strings.TrimSpace(name))] = memberHost{master, l}
				break
			}
		}
		unreached = errors.Join(unreached, err)
	}
	return hosts, unreached
})

// lacks is true only if the host says that it has no such file.
func (h memberHost) lacks(ctx context.Context, v *access.View, path string) bool {
	answer, _ := v.Run(ctx, h.name, "sudo sh -c 'test -e "+path+" || echo missing'")
	return strings.TrimSpace(answer) == "missing"
}

// stopped says how somebody has stopped the host's member. It is empty if nothing shows that.
func (h memberHost) stopped(ctx context.Context, v *access.View) string {
	if h.manifest != "" {
		if h.lacks(ctx, v, h.manifest) {
			return "its host has no " + h.manifest
		}
		return ""
	}
	if jobs, _ := v.Jobs(ctx, h.name); jobs.State("etcd") == "not monitored" {
		return "monit has its job as not monitored"
	}
	return ""
}
