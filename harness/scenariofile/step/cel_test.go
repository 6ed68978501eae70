package step

import (
	"context"
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// evaluate compiles an expression over all objects of a kind, and runs it on three pods and a Secret.
func evaluate(kind, expression string) error {
	var s Step
	if err := strictyaml.Decode("s.yaml", []byte("get: [{kind: "+kind+"}]\notherwise: no\ncel: |-\n  "+expression), &s); err != nil {
		return err
	}
	c := &Compiler{}
	act := c.Step(s)
	if c.Err != nil {
		return c.Err
	}
	pod := func(name string, phase corev1.PodPhase) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: corev1.PodStatus{Phase: phase}}
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Data: map[string][]byte{"key": []byte("hunter2")}}
	objects := fake.NewClientBuilder().WithObjects(pod("a", "Running"), pod("b", "Pending"), pod("c", "Failed"), secret)
	return act.Quiet()(context.Background(), &harness.Platform{Kube: objects.Build()})
}

func TestAFalseExpressionShowsItsValuesAndObjects(t *testing.T) {
	for _, c := range []struct{ kind, expression, want string }{
		{"Pod", "objects.all(p, p.status.phase == 'Running')",
			`no (Pod shop/b: p.status.phase is "Pending"; Pod shop/c: p.status.phase is "Failed")`},
		{"Pod", "objects.filter(p, p.metadata.name == 'b').exists(p, ready(p))", "no (Pod shop/b: ready(p) is false)"},
		{"Pod", "!objects.exists(p, p.status.phase == 'Failed')", `no (Pod shop/c: p.status.phase is "Failed")`},
		{"Pod", "objects.size() == 3 && objects[0].status.?ready.orValue(0) > 0", "no (objects[0].status.?ready.orValue(0) is 0)"},
		{"Pod", "objects.filter(p, p.metadata.name == 'a').size() == 2",
			`no (objects.filter(p, p.metadata.name == "a").size() is 1: [Pod shop/a])`},
		{"Service", "objects.exists(s, has(s.spec))", "no (objects is empty)"},
		{"Secret", "objects.all(s, s.data.key == '')", "no (Secret shop/db)"},
	} {
		NewWithT(t).Expect(evaluate(c.kind, c.expression)).To(MatchError("no; in detail: " + c.expression + " is false" + strings.TrimPrefix(c.want, "no")))
	}
}

func TestAnExpressionIsBounded(t *testing.T) {
	const thousandfold = ".map(s, s.replace('', s))"
	for _, c := range []struct{ expression, want string }{
		{`["aaaa"]` + strings.Repeat(".map(s,s+s+s+s)", 16) + " == []", "more than 4096 copies"},
		{"[1]" + strings.Repeat(".map(s,{s:s})", 16) + " == []", "more than 4096 copies"},
		{"objects" + strings.Repeat(".map(s,[s,s])", 30) + " == []", "more than 4096 copies"},
		{`["aaaa"]` + strings.Repeat(thousandfold, 6) + " == []", "replace would build a string of more than 16 MiB"},
		{`["aaaa"]` + strings.Repeat(".map(s, s.split('').join(s))", 6) + " == []", "join would build a string of more than 16 MiB"},
		{`["aaaa"]` + strings.Repeat(".map(s, '%s%s%s%s'.format([s,s,s,s]))", 16) + " == []", "more than 4096 copies"},
		{`["aaaa"]` + strings.Repeat(thousandfold, 3) + ".all(s, s.split('').all(c, dyn(s) + c != ''))", "cost limit exceeded"},
	} {
		NewWithT(t).Expect(evaluate("Pod", c.expression)).To(MatchError(ContainSubstring(c.want)), c.expression)
	}
}

func TestTheBoundedFunctionsGiveWhatCELsOwnDo(t *testing.T) {
	const expression = "'aaa'.replace('a', 'b', 2) == 'bba' && 'aa'.replace('a', 'b', -1) == 'bb' && 'a'.replace('', '-') == '-a-' && " +
		"objects.map(p, p.metadata.name).join(',') == 'a,b,c' && ['a', 'b'].join() == 'ab'"
	NewWithT(t).Expect(evaluate("Pod", expression)).To(Succeed())
}

func TestAWaitThatRunsOutOfTimeReportsItsExpressionsError(t *testing.T) {
	const (
		waits = "{wait: true, get: [{kind: Pod}], cel: 'objects[0].status.misspelt'}"
		// The first read fails, so the first try of this sequence never gets to the wait.
		sequence = "steps: [{get: [{kind: Pod}], cel: 'objects.size() == 1'}, " + waits + "]"
	)
	for name, source := range map[string]string{"alone": waits, "in a sequence": sequence, "in another wait": "wait: true\n" + sequence} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var s Step
			g.Expect(strictyaml.Decode("s.yaml", []byte(source), &s)).To(Succeed())
			c := &Compiler{}
			act := c.Step(s).Quiet()
			g.Expect(c.Err).NotTo(HaveOccurred())

			budget, end := context.WithCancel(t.Context())
			defer end()
			reads := 0
			list := func(ctx context.Context, cluster client.WithWatch, into client.ObjectList, options ...client.ListOption) error {
				reads++
				switch reads {
				case 1:
					return errors.New("the server is busy")
				case 5:
					end()
					return ctx.Err()
				}
				return cluster.List(ctx, into, options...)
			}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}}
			cluster := fake.NewClientBuilder().WithObjects(pod).WithInterceptorFuncs(interceptor.Funcs{List: list}).Build()

			// The harness tries a signature or a check in this way.
			err := poll.Until(budget, func(ctx context.Context) error { return act(ctx, &harness.Platform{Kube: cluster}) })
			g.Expect(err).To(MatchError(HaveSuffix("cel: no such key: misspelt")))
		})
	}
}
