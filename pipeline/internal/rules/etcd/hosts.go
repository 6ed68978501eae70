package etcd

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
)

// memberHost is a master, with how it runs its member.
type memberHost struct {
	name, member     string
	dataDir, showLog string
	pair             action.KeyPair
	// static is true for a static pod, and false for monit's job.
	static bool
}

// The logs are read far enough back to pass the stack that follows a panic.
const (
	showInstance = "cat /var/vcap/instance/id"
	showJobLog   = "sudo tail -n 100 /var/vcap/sys/log/etcd/etcd.stderr.log"

	manifest         = "/etc/kubernetes/manifests/etcd.yaml"
	showManifest     = "sudo cat " + manifest
	showHostname     = "uname -n"
	showContainerLog = `sudo crictl logs --tail 100 "$(sudo crictl ps -a -q --latest --name '^etcd$')" 2>&1`
)

// askHost tells BOSH, which names a member after its instance, from kubeadm, whose manifest says where everything is.
func askHost(ctx context.Context, s *access.Systems, name string) (memberHost, error) {
	if id, err := s.Run(ctx, name, showInstance); err == nil {
		member := strings.TrimSpace(id)
		return memberHost{name: name, member: member, dataDir: "/var/vcap/store/etcd", showLog: showJobLog, pair: action.BOSHKeyPair}, nil
	}
	// kubeadm's defaults stand in for a manifest that has been moved away.
	pod, _ := s.Run(ctx, name, showManifest)
	h := memberHost{name: name, member: flagOf(pod, "name"), showLog: showContainerLog, static: true}
	h.dataDir = cmp.Or(flagOf(pod, "data-dir"), "/var/lib/etcd")
	h.pair.CertFile = cmp.Or(flagOf(pod, "cert-file"), "/etc/kubernetes/pki/etcd/server.crt")
	h.pair.KeyFile = cmp.Or(flagOf(pod, "key-file"), "/etc/kubernetes/pki/etcd/server.key")
	if h.member != "" {
		return h, nil
	}
	hostname, err := s.Run(ctx, name, showHostname)
	h.member = strings.ToLower(strings.TrimSpace(hostname))
	return h, err
}

// flagOf is the value of a flag in a manifest, or empty. As for etcd, the last one counts.
func flagOf(pod, flag string) (value string) {
	for _, match := range regexp.MustCompile(`(?m)^\s*- ["']?--`+flag+`=([^\s"']+)`).FindAllStringSubmatch(pod, -1) {
		value = match[1]
	}
	return value
}

// memberHosts has the masters by their member's name. Its error is about those that could not be asked.
var memberHosts = access.Shared(func(ctx context.Context, v *access.View) (map[string]memberHost, error) {
	masters, unreached := v.HostNames(ctx, format.RoleMaster)
	hosts := map[string]memberHost{}
	for _, master := range masters {
		host, err := askHost(ctx, v.Systems, master)
		if err != nil {
			unreached = errors.Join(unreached, err)
			continue
		}
		hosts[host.member] = host
	}
	return hosts, unreached
})

func showIfMissing(path string) string {
	return text.Command("sudo", "sh", "-c", "test -e "+text.Word(path)+" || echo missing")
}

// lacks is true only if the host says that it has no such file.
func (h memberHost) lacks(ctx context.Context, v *access.View, path string) bool {
	answer, _ := v.Run(ctx, h.name, showIfMissing(path))
	return strings.TrimSpace(answer) == "missing"
}

// stopped says how somebody has stopped the host's member. It is empty if nothing shows that.
func (h memberHost) stopped(ctx context.Context, v *access.View) string {
	if h.static {
		if h.lacks(ctx, v, manifest) {
			return "its host has no " + manifest
		}
		return ""
	}
	if jobs, _ := v.Jobs(ctx, h.name); jobs.State("etcd") == "not monitored" {
		return "monit has its job as not monitored"
	}
	return ""
}
