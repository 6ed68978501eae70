package heal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// site has a ConfigMap with an entry for each fault. A fault is found while its entry is "broken".
type site struct {
	*WithT
	Healer
	t      *testing.T
	kube   client.Client
	out    strings.Builder
	faults []plan.Diagnosis
	// refused is an entry that cannot be written.
	refused string
}

var faultsKey = action.Key{Namespace: "n", Name: "faults"}

func newSite(t *testing.T) *site {
	s := &site{WithT: NewWithT(t), t: t}
	s.kube = fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.UpdateOption) error {
			if obj.(*corev1.ConfigMap).Data[s.refused] == "mended" {
				return errors.New("the server is busy")
			}
			return c.Update(ctx, obj, options...)
		},
	}).WithObjects(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: faultsKey.Namespace, Name: faultsKey.Name}}).Build()
	systems := access.New(format.Target{StateDir: t.TempDir()})
	systems.Kube = s.kube
	s.Healer = Healer{Systems: systems, Out: &s.out, Patience: 50 * time.Millisecond, Consent: func(context.Context) bool { return true }}
	s.Survey = func(context.Context) survey.Survey {
		found := rule.Where(s.faults, func(d plan.Diagnosis) bool { return s.entries().Data[string(d.Cause())] == "broken" })
		return survey.Survey{Systems: systems, Checked: []string{"system"}, Diagnoses: found}
	}
	s.Recheck = func(ctx context.Context, _ []rule.Rule) survey.Survey { return s.Survey(ctx) }
	return s
}

func (s *site) entries() *corev1.ConfigMap {
	var entries corev1.ConfigMap
	s.Expect(s.kube.Get(s.t.Context(), client.ObjectKey(faultsKey), &entries)).To(Succeed())
	return &entries
}

func mend(cause format.Cause) plan.Step {
	return plan.Do(action.EditConfigMap{ConfigMap: faultsKey, Entry: string(cause), From: action.Digest("broken"), To: "mended"}, "mend", "")
}

func (s *site) breakWith(cause format.Cause, steps ...plan.Step) {
	entries := s.entries()
	entries.Data = labels.Merge(entries.Data, labels.Set{string(cause): "broken"})
	s.Expect(s.kube.Update(s.t.Context(), entries)).To(Succeed())
	s.faults = append(s.faults, plan.Repair("subject of "+string(cause), "evidence", steps...).Of(cause))
}

func (s *site) mended() (causes []format.Cause) {
	for cause, state := range s.entries().Data {
		if state == "mended" {
			causes = append(causes, format.Cause(cause))
		}
	}
	return causes
}

// heal is a new process each time.
func (s *site) heal() error {
	h := s.Healer
	h.Store = journal.Open(s.Systems, func(warning string) { fmt.Fprintln(&s.out, warning) })
	_, err := h.Run(s.t.Context())
	s.Store = h.Store
	return err
}

// CSI's plan depends on every webhook's. The two webhooks' plans do not depend on each other.
const (
	first       = format.WebhookCAMismatch
	dependant   = format.CSIDeadSession
	independent = format.WebhookBackendDown
)

func TestAPlanThatStopsHoldsBackOnlyItsDependants(t *testing.T) {
	never := plan.Do(action.AwaitService{}, "wait", "")
	for name, c := range map[string]struct {
		steps   []plan.Step
		refused bool
		err     string
	}{
		"it is not allowed":                  {steps: []plan.Step{mend(first).Disrupting()}, err: "needs --allow disruptive"},
		"an action of it is not":             {steps: []plan.Step{plan.Do(action.RunErrand{}, "unmarked", "")}, err: "needs --allow disruptive"},
		"it fails, and is left open":         {steps: []plan.Step{mend(first)}, refused: true, err: "the server is busy"},
		"it does not work, and is escalated": {steps: []plan.Step{never}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.breakWith(first, c.steps...)
			s.breakWith(dependant, mend(dependant))
			s.breakWith(independent, mend(independent))
			if c.refused {
				s.refused = string(first)
			}
			err := s.heal()
			s.Expect(s.mended()).To(ConsistOf(independent))
			s.Expect(fmt.Sprint(&s.out, err)).To(ContainSubstring("depends on the one for " + string(first)))
			if c.err == "" {
				s.Expect(err).To(Succeed())
			} else {
				s.Expect(err).To(MatchError(ContainSubstring(c.err)))
			}
		})
	}
}

func TestAPlanThatWasLeftOpenOutlastsTheOthers(t *testing.T) {
	s := newSite(t)
	s.breakWith(first, mend(first))
	s.breakWith(independent, mend(independent))
	s.refused = string(first)
	s.Expect(s.heal()).NotTo(Succeed())
	s.Expect(s.Store.Unfinished()).To(ConsistOf(HaveField("Plan.Cause()", first)))

	s.refused = ""
	s.Expect(s.heal()).To(Succeed())
	s.Expect(s.mended()).To(ConsistOf(first, independent))
	s.Expect(s.Store.Unfinished()).To(BeEmpty())
}

func TestVerifiedMeansThatTheRuleFindsNothing(t *testing.T) {
	unreadable := []survey.Gap{{System: "system", Reason: "no answer", Configured: true}}
	symptom := plan.Escalate("subject of "+string(first), "calls still fail", "").Of("some-symptom")
	for name, c := range map[string]struct {
		recheck  survey.Survey
		verified bool
		words    string
	}{
		"nothing is found":           {survey.Survey{Checked: []string{"system"}}, true, "is repaired"},
		"its symptom is still there": {survey.Survey{Diagnoses: []plan.Diagnosis{symptom}}, false, "calls still fail"},
		"the system cannot be read":  {survey.Survey{NotChecked: unreadable}, false, "applied, and not verified: no answer"},
		"the system is not there":    {survey.Survey{}, false, "applied, and not verified"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.breakWith(first, mend(first))
			s.Recheck = func(_ context.Context, list []rule.Rule) survey.Survey {
				s.Expect(list).To(ContainElements(HaveField("Cause", first), HaveField("Symptom", true)))
				return c.recheck
			}
			err := s.heal()
			s.Expect(fmt.Sprint(&s.out, err)).To(ContainSubstring(c.words))
			s.Expect(strings.Contains(s.out.String(), "verified:")).To(Equal(c.verified))
		})
	}
}

func TestVerifiedNeedsThePlansOwnRuleToHaveLooked(t *testing.T) {
	unreadable, byURL, starting := errors.New("no answer"), plan.Unseen("another is behind a URL"), plan.Unseen("its backend is starting")
	// errs has the errors of the plan's own rule and of a symptom's rule.
	type errs struct{ own, symptom error }
	for name, c := range map[string]struct {
		before, after errs
		verified      bool
	}{
		"a part was never seen":         {errs{own: byURL}, errs{own: byURL}, true},
		"a part is no longer seen":      {errs{own: byURL}, errs{own: errors.Join(byURL, starting)}, false},
		"the same read fails again":     {errs{own: unreadable}, errs{own: unreadable}, false},
		"a symptom's read failed first": {errs{symptom: unreadable}, errs{unreadable, unreadable}, false},
		"only a symptom's read fails":   {errs{symptom: unreadable}, errs{symptom: unreadable}, true},
		"its system is gone":            {errs{}, errs{own: access.ErrNotConfigured}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.breakWith(first, mend(first))
			take := func(ctx context.Context, e errs, found []plan.Diagnosis) survey.Survey {
				own := func(context.Context, *access.View) ([]plan.Diagnosis, error) { return found, e.own }
				symptom := func(context.Context, *access.View) ([]plan.Diagnosis, error) { return nil, e.symptom }
				list := []rule.Rule{{Cause: first, Detect: own}, {Cause: "symptom", Symptom: true, Detect: symptom}}
				return survey.Take(context.WithoutCancel(ctx), s.Systems, list, time.Minute)
			}
			s.Survey = func(ctx context.Context) survey.Survey { return take(ctx, c.before, s.faults) }
			s.Recheck = func(ctx context.Context, _ []rule.Rule) survey.Survey { return take(ctx, c.after, nil) }
			s.Expect(errors.Is(s.heal(), ErrUnverified)).To(Equal(!c.verified))
			s.Expect(strings.Contains(s.out.String(), "verified:")).To(Equal(c.verified))
		})
	}
}

func TestARepairIsFollowedByALookAtWhatItHadHidden(t *testing.T) {
	s := newSite(t)
	s.breakWith(format.EtcdStaleConfig, mend(format.EtcdStaleConfig))
	s.breakWith(independent, mend(independent))
	s.faults[1].System = "webhooks"
	everything := s.Survey
	s.Survey = func(ctx context.Context) survey.Survey {
		look := everything(ctx)
		if len(s.mended()) == 0 {
			look.Diagnoses, look.NotChecked = look.Diagnoses[:1], []survey.Gap{{System: "webhooks", Configured: true}}
		}
		return look
	}
	s.Expect(s.heal()).To(Succeed())
	s.Expect(s.mended()).To(HaveLen(2))
}

func TestATenantsTroubleIsNotRepaired(t *testing.T) {
	s := newSite(t)
	s.breakWith(first, mend(first))
	s.faults[0].Workload = true
	s.Expect(s.heal()).To(Succeed())
	s.Expect(s.mended()).To(BeEmpty())
}

func TestADamagedJournal(t *testing.T) {
	// An earlier heal has left a plan open, whose fault can no longer be seen.
	interrupted := func(t *testing.T) (s *site, whole string) {
		s = newSite(t)
		s.breakWith(first, mend(first))
		s.refused = string(first)
		s.Expect(s.heal()).NotTo(Succeed())
		s.refused, s.faults = "", nil
		data, err := os.ReadFile(filepath.Join(s.Store.Dir, "journal.json"))
		s.Expect(err).NotTo(HaveOccurred())
		return s, string(data)
	}
	write := func(s *site, local, shared string) {
		s.Expect(os.WriteFile(filepath.Join(s.Store.Dir, "journal.json"), []byte(local), 0o600)).To(Succeed())
		inCluster := metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: journal.Name}
		s.Expect(s.kube.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: inCluster, Data: map[string]string{"journal.json": shared}})).To(Succeed())
	}

	for _, damaged := range []string{"this machine's copy", "the cluster's copy"} {
		s, whole := interrupted(t)
		if damaged == "this machine's copy" {
			write(s, whole[:100], whole)
		} else {
			write(s, whole, "")
		}
		s.Expect(s.heal()).To(Succeed(), damaged)
		s.Expect(s.mended()).To(ConsistOf(first))
		s.Expect(s.out.String()).To(ContainSubstring("one copy of the journal is damaged"))
		s.Expect(filepath.Glob(filepath.Join(s.Store.SavedDir(), "*damaged-journal*"))).To(HaveLen(1))
	}

	s, whole := interrupted(t)
	write(s, whole[:100], `{"schema": 1, "open": {}}`)
	stopped := metav1.ObjectMeta{Namespace: "n", Name: "driver", Annotations: map[string]string{"relapse/stopped-from": "3"}}
	s.Expect(s.kube.Create(t.Context(), &appsv1.Deployment{ObjectMeta: stopped, Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}})).To(Succeed())
	s.Expect(s.heal()).To(MatchError(ContainSubstring("give --abandon")))
	s.Expect(s.out.String()).To(And(ContainSubstring("may have left"), ContainSubstring("scale deployment -n n driver --replicas=3")))
	s.Abandon = true
	s.Expect(s.heal()).To(Succeed())
	s.Abandon = false
	s.Expect(s.heal()).To(Succeed())

	s, whole = interrupted(t)
	write(s, `{"schema": 2}`, whole)
	s.Abandon = true
	s.Expect(s.heal()).To(MatchError(ContainSubstring("newer than this relapse")))
}

func TestACauseBehindTheRepairedOneIsRepairedNext(t *testing.T) {
	const front, behind = format.WebhookBeforeService, format.WebhookBackendFragile
	for name, c := range map[string]struct {
		secondStep plan.Step
		mended     []format.Cause
		says       string
	}{
		"both are repaired":         {mend(behind), []format.Cause{front, behind}, "verified: " + string(behind)},
		"the second is not allowed": {mend(behind).Disrupting(), []format.Cause{front}, "needs --allow disruptive"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.breakWith(front, mend(front))
			s.breakWith(behind, c.secondStep)
			s.faults[1].Findings[0].Subject = s.faults[0].Findings[0].Subject
			everything := s.Survey
			s.Survey = func(ctx context.Context) survey.Survey {
				seen := everything(ctx)
				seen.Diagnoses = seen.Diagnoses[:min(1, len(seen.Diagnoses))]
				return seen
			}
			err := s.heal()
			s.Expect(s.mended()).To(ConsistOf(c.mended))
			s.Expect(fmt.Sprint(&s.out, err)).To(ContainSubstring(c.says))
			s.Expect(s.out.String()).NotTo(ContainSubstring("verified: " + string(front)))
			s.Expect(s.out.String()).NotTo(ContainSubstring("This needs a person"))
		})
	}
}
