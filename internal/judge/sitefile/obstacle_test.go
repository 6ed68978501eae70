package sitefile

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"
)

func TestAnObstacleSaysWhy(t *testing.T) {
	const meta = "metadata: {namespace: a, name: b, uid: u, ownerReferences: [{uid: job, controller: true}]}"
	const failed = "status: {phase: Failed, containerStatuses: [{name: c, state: {terminated: {exitCode: 3, reason: Error}}}]}"
	for _, c := range []struct{ pod, set, job, event, want string }{
		{pod: "status: {conditions: [{type: Ready, status: 'True'}]}"},
		{pod: "status: {phase: Succeeded}"},
		{pod: "status: {phase: Pending}", want: "pod a/b is Pending and not ready, false"},
		{
			pod:  "status: {conditions: [{type: PodScheduled, status: 'False', message: 'no node fits. preemption: no help'}]}",
			want: "pod a/b cannot be scheduled: no node fits., true",
		},
		{pod: "status: {}", event: "FailedMount", want: "pod a/b is not ready: FailedMount: why, true"},
		{pod: "status: {podIP: 10.0.0.1}", event: "Unhealthy", want: "pod a/b is not ready: Unhealthy: why, false"},
		{pod: "status: {initContainerStatuses: [{name: c, state: {running: {}}}]}", want: "pod a/b waits for its init container c to end, false"},
		{
			pod:  "status: {containerStatuses: [{name: c, state: {waiting: {reason: ImagePullBackOff, message: not found}}}]}",
			want: "pod a/b cannot start its container c: ImagePullBackOff: not found, true",
		},
		{pod: failed, job: "failed: 1", want: "pod a/b fails: its container c exits with status 3 (Error), false"},
		{pod: failed, job: "failed: 2", want: "pod a/b fails: its container c exits with status 3 (Error), true"},
		{pod: failed, job: "completionTime: '2001-01-01T00:00:00Z'"},
		{set: "replicas: 0", event: "FailedCreate", want: "ReplicaSet a/b cannot create its pods: why, true"},
		{set: "replicas: 1", event: "FailedCreate"},
	} {
		var w workloads
		g := NewWithT(t)
		read := func(given, item string, list any) {
			if given != "" {
				g.Expect(yaml.Unmarshal(fmt.Appendf(nil, "items: [{"+item+"}]", given), list)).To(Succeed())
			}
		}
		read(c.pod, meta+", %s", &w.pods)
		read(c.set, meta+", spec: {replicas: 1}, status: {%s}", &w.replicas)
		read(c.job, "metadata: {uid: job}, status: {%s}", &w.jobs)
		read(c.event, "involvedObject: {uid: u}, type: Warning, message: why, reason: %s", &w.warnings)
		var got string
		for _, o := range w.obstacles(selectedBy(nil)) {
			got += fmt.Sprintf("%s %s, %v", o.object, o.why, o.stuck)
		}
		g.Expect(got).To(Equal(c.want))
	}
}

// idlePlatform has a machine that is never busy.
type idlePlatform struct {
	Platform
	pace time.Duration
}

func (p idlePlatform) Paced(d time.Duration) time.Duration { return p.pace * d }

func (idlePlatform) Budget(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d)
}

func TestASetUpGivesUpEarlyOnlyIfAllIsStuck(t *testing.T) {
	stuck, slow := obstacle{object: "pod a/b", why: "cannot be scheduled", stuck: true}, obstacle{object: "pod a/c", why: "has not ended"}
	for name, c := range map[string]struct {
		pace  time.Duration
		found []obstacle
		takes time.Duration
		want  string
	}{
		"stuck":         {1, []obstacle{stuck}, lookEvery + patience, "pod a/b cannot be scheduled"},
		"one may help":  {1, []obstacle{stuck, slow}, rolloutLimit, "pod a/b cannot be scheduled; pod a/c has not ended"},
		"on real nodes": {4, []obstacle{stuck}, rolloutLimit, "pod a/b cannot be scheduled"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), rolloutLimit)
			defer cancel()
			began, u := time.Now(), setUp{Platform: idlePlatform{pace: c.pace}}
			err := u.watch(ctx, func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			}, func(context.Context) []obstacle { return c.found })
			NewWithT(t).Expect(err).To(MatchError(c.want), name)
			NewWithT(t).Expect(time.Since(began)).To(Equal(c.takes), name)
		})
	}
}

func TestAGuardIsKnownByItsRefusal(t *testing.T) {
	g := NewWithT(t)
	named := metav1.ObjectMeta{Namespace: "shop", Name: "web"}
	guards, err := listGuards(t.Context(), fake.NewClientBuilder().WithObjects(
		&corev1.ResourceQuota{ObjectMeta: named}, &policyv1.PodDisruptionBudget{ObjectMeta: named}, &corev1.LimitRange{ObjectMeta: named}).Build())
	g.Expect(err).NotTo(HaveOccurred())
	const exceeded = "exceeded quota: web, requested: pods=1"
	g.Expect(guards.Behind("shop", exceeded)).To(Equal("the ResourceQuota shop/web"))
	g.Expect(guards.Behind("vault", exceeded)).To(BeEmpty())
	g.Expect(guards.Behind("shop", "exceeded quota: web-2, requested: pods=1")).To(BeEmpty())
	g.Expect(guards.Behind("shop", "The disruption budget web needs 2 healthy pods")).To(Equal("the PodDisruptionBudget shop/web"))
	g.Expect(guards.behindError(errors.New("deployment shop/a: maximum cpu usage per Container is 1"))).To(Equal("the LimitRange shop/web"))
}
