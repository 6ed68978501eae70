package heal

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// lab has a plan that sets a webhook to Ignore, edits a ConfigMap, and sets it back.
type lab struct {
	*WithT
	*Healer
	kube client.Client
	out  strings.Builder
	// refuse makes the edit fail.
	refuse bool
	hook   *admissionv1.MutatingWebhookConfiguration
	source *corev1.ConfigMap
}

func newLab(t *testing.T, more ...plan.Step) *lab {
	l := &lab{
		WithT:  NewWithT(t),
		hook:   &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Webhooks: []admissionv1.MutatingWebhook{{Name: "h", FailurePolicy: new(admissionv1.Fail)}}},
		source: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "m"}, Data: map[string]string{"k": "old"}},
	}
	l.kube = fake.NewClientBuilder().WithObjects(l.hook, l.source).WithInterceptorFuncs(interceptor.Funcs{
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, options ...client.UpdateOption) error {
			if l.refuse {
				return errors.New("the server is busy")
			}
			return c.Update(ctx, obj, options...)
		},
	}).Build()
	systems := access.New(format.Target{StateDir: t.TempDir()})
	systems.Kube = l.kube
	policy := func(to admissionv1.FailurePolicyType) action.Action {
		return action.SetPolicy{Configuration: access.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "MutatingWebhookConfiguration", Name: "c"}, Hooks: []string{"h"}, To: to}
	}
	ignore := plan.Do(policy(admissionv1.Ignore), "ignore", "").Lasting()
	steps := append([]plan.Step{ignore, plan.Do(action.EditConfigMap{ConfigMap: action.KeyOf(l.source), Entry: "k", From: action.Digest("old"), To: "new"}, "edit", "").Lasting()}, more...)
	steps = append(steps, plan.Do(policy(admissionv1.Fail), "fail", "").Undoing(ignore))
	l.Healer = &Healer{
		Systems: systems, Disruptive: true, Out: &l.out, Patience: 100 * time.Millisecond, Consent: func(context.Context) bool { return true },
		Survey: func(context.Context) survey.Survey {
			s := survey.Survey{Systems: systems, Checked: []string{"system"}}
			if _, entry := l.state(); entry == "old" {
				s.Diagnoses = append(s.Diagnoses, plan.Repair("subject", "evidence", steps...).Of("cause"))
			}
			return s
		},
	}
	l.Recheck = func(ctx context.Context, _ []rule.Rule) survey.Survey { return l.Survey(ctx) }
	return l
}

// heal is a new process each time.
func (l *lab) heal(ctx context.Context) error {
	h := *l.Healer
	h.Store = journal.Open(l.Systems, func(string) {})
	_, err := h.Run(ctx)
	l.Store = h.Store
	return err
}

func (l *lab) state() (admissionv1.FailurePolicyType, string) {
	l.Expect(errors.Join(l.kube.Get(context.Background(), client.ObjectKeyFromObject(l.hook), l.hook), l.kube.Get(context.Background(), client.ObjectKeyFromObject(l.source), l.source))).To(Succeed())
	return *l.hook.Webhooks[0].FailurePolicy, l.source.Data["k"]
}

func (l *lab) expect(entry string, open bool) {
	policy, got := l.state()
	l.Expect([]string{string(policy), got}).To(Equal([]string{"Fail", entry}), l.out.String())
	l.Expect(l.Store.Open != nil).To(Equal(open))
}

// before calls f just before a step.
func (l *lab) before(step string, f func()) {
	l.Stepwise, l.Ask = true, func(_ context.Context, question string) bool {
		if strings.Contains(question, step) {
			f()
		}
		return true
	}
}

func (l *lab) edit(to string) {
	l.state()
	l.source.Data["k"] = to
	l.Expect(l.kube.Update(context.Background(), l.source)).To(Succeed())
}

func TestEachObjectIsSavedBeforeItChanges(t *testing.T) {
	l := newLab(t)
	l.Expect(l.heal(t.Context())).To(Succeed())
	l.expect("new", false)
	l.Expect(os.ReadFile(filepath.Join(l.Store.SavedDir(), "00001-MutatingWebhookConfiguration_c.yaml"))).To(ContainSubstring("failurePolicy: Fail"))
	l.Expect(os.ReadFile(filepath.Join(l.Store.SavedDir(), "00002-ConfigMap_n_m.yaml"))).To(ContainSubstring("k: old"))
}

func TestAPreconditionIsCheckedJustBeforeItsStep(t *testing.T) {
	l := newLab(t)
	l.before("edit", func() { l.edit("somebody's") })
	l.Expect(l.heal(t.Context())).To(MatchError(ContainSubstring("has been edited")))
	l.expect("somebody's", false)
}

func TestAFailureIsUndoneAndFinishedLater(t *testing.T) {
	l := newLab(t)
	l.refuse = true
	l.Expect(l.heal(t.Context())).To(MatchError(ContainSubstring("the server is busy")))
	l.expect("old", true)
	l.refuse = false
	l.Expect(l.heal(t.Context())).To(Succeed())
	l.expect("new", false)
}

func TestAPlanThatFailsTwiceIsGivenUp(t *testing.T) {
	l := newLab(t)
	l.refuse = true
	l.Expect([]error{l.heal(t.Context()), l.heal(t.Context())}).To(HaveEach(HaveOccurred()))
	l.expect("old", false)
}

func TestAnInterruptIsUndone(t *testing.T) {
	l := newLab(t, plan.Do(action.AwaitService{}, "wait", ""))
	ctx, interrupt := context.WithCancel(t.Context())
	l.before("wait", interrupt)
	l.Expect(l.heal(ctx)).To(MatchError(context.Canceled))
	l.expect("new", true)
}

func TestARemedyThatDoesNotWorkIsUndoneAndEscalated(t *testing.T) {
	findings := filepath.Join(t.TempDir(), "findings")
	t.Setenv("RELAPSE_FINDINGS", findings)
	l := newLab(t, plan.Do(action.AwaitService{}, "wait", ""))
	l.Expect(l.heal(t.Context())).To(Succeed())
	l.expect("new", false)
	l.Expect(os.ReadFile(findings)).To(MatchRegexp(`did not work within.*"escalate":true`))
}

func TestARevertedChangeIsNotMadeAgain(t *testing.T) {
	l := newLab(t)
	l.before("fail", func() { l.edit("old") })
	l.Expect([]error{l.heal(t.Context()), l.heal(t.Context())}).To(HaveEach(Succeed()))
	l.expect("old", false)
	l.Expect(l.out.String()).To(MatchRegexp(`(?s)"edit" was reverted.*it is back`))
	l.Expect(strings.Count(l.out.String(), "→ edit")).To(Equal(1))
}

func TestAPlanThatWasStoppedAfterItsUndoStepIsNotRepeated(t *testing.T) {
	l := newLab(t)
	ctx, interrupt := context.WithCancel(t.Context())
	l.Hold = time.Hour
	l.Out = writerFunc(func(line []byte) {
		if l.out.Write(line); strings.Contains(string(line), "→ fail") {
			interrupt()
		}
	})
	l.Expect(l.heal(ctx)).To(MatchError(context.Canceled))
	l.Hold = 0
	l.Expect(l.heal(t.Context())).To(Succeed())
	l.expect("new", false)
	l.Expect(strings.Count(l.out.String(), "→ ignore")).To(Equal(1))
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) { f(data); return len(data), nil }

func TestAnOldPlanIsEscalatedAndNotFinished(t *testing.T) {
	l := newLab(t)
	l.refuse = true
	l.Expect(l.heal(t.Context())).NotTo(Succeed())
	l.refuse, l.Store.Open.Began = false, time.Now().Add(-2*stale)
	l.Expect(l.Store.Note(t.Context(), "aged")).To(Succeed())
	l.edit("somebody's")
	l.Expect(l.heal(t.Context())).To(Succeed())
	l.expect("somebody's", false)
	l.Expect(l.out.String()).To(ContainSubstring("too long ago"))
}

// The file has the actions as schema 1 writes them. No step in it may ever be changed.
func TestAJournalOfSchema1OpensWhole(t *testing.T) {
	l := newLab(t)
	store := journal.Open(l.Systems, nil)
	stored, err := os.ReadFile("testdata/journal-1.json")
	l.Expect(errors.Join(err, os.MkdirAll(store.Dir, 0o700), os.WriteFile(filepath.Join(store.Dir, "journal.json"), stored, 0o600), store.Load(t.Context()))).To(Succeed())
	l.Expect(json.Marshal(store.Journal)).To(MatchJSON(stored))
}

func TestAPlanFromTheJournalIsShownWithWhatItWouldDo(t *testing.T) {
	l := newLab(t)
	l.refuse = true
	l.Expect(l.heal(t.Context())).NotTo(Succeed())
	l.out.Reset()
	l.Consent = func(context.Context) bool { return false }
	l.Expect(l.heal(t.Context())).To(Succeed())
	l.Expect(l.out.String()).To(ContainSubstring("kubectl patch mutatingwebhookconfiguration c"))
}
