package action

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
)

func TestRestartStaticPod(t *testing.T) {
	const (
		scheduler = "kube-scheduler"
		stop      = "sudo crictl stop $(sudo crictl ps -q --name kube-scheduler)"
		valid     = "scheduler.conf   Jan 02, 2099 15:04 UTC   70y   ca   no\n"
		expired   = "scheduler.conf   Jan 02, 2020 15:04 UTC   <invalid>   ca   no\n"
	)
	live, lapsed := lease(time.Second), lease(time.Hour)
	for name, c := range map[string]struct{ component, lease, certificates, want string }{
		"a live lease":                         {scheduler, live, valid, needless},
		"a lapsed lease":                       {scheduler, lapsed, valid, acted},
		"another component's lapsed lease":     {"kube-controller-manager", lapsed, valid, needless},
		"an expired certificate on disk":       {scheduler, lapsed, expired, changed},
		"another certificate that has expired": {scheduler, lapsed, valid + strings.Replace(expired, "scheduler", "admin", 1), acted},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlatform(t, interceptor.Funcs{}, c.lease)
			host := map[string]fakes.Answer{CheckExpiration: {Output: c.certificates}, stop: {}}
			calls := fakes.Director{Hosts: map[string]map[string]fakes.Answer{"master/0": host}}.Install(t, p.Systems)
			p.Expect(p.take(RestartStaticPod{Host: "master/0", Component: c.component})).To(Equal(c.want))
			p.Expect(strings.Contains(calls(), stop)).To(Equal(c.want == acted))
		})
	}

	t.Run("the container cannot be stopped", func(t *testing.T) {
		p := newPlatform(t, interceptor.Funcs{}, lapsed)
		host := map[string]fakes.Answer{CheckExpiration: {Output: valid}, stop: {Output: "no runtime", Status: 1}}
		fakes.Director{Hosts: map[string]map[string]fakes.Answer{"master/0": host}}.Install(t, p.Systems)
		p.Expect(p.take(RestartStaticPod{Host: "master/0", Component: scheduler})).To(ContainSubstring("no runtime"))
	})
}

func TestRestartStaticPodIsMetOnceTheLeaseIsRenewed(t *testing.T) {
	restart := RestartStaticPod{Host: "master/0", Component: "kube-scheduler"}
	newPlatform(t, interceptor.Funcs{}, lease(time.Hour)).expectGoal(restart, "nobody renews lease kube-scheduler")
	newPlatform(t, interceptor.Funcs{}, lease(time.Second)).expectGoal(restart, met)
}
