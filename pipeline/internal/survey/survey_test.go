package survey

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func finds(system rule.System, symptom bool, d plan.Diagnosis) rule.Rule {
	detect := func(context.Context, *access.View) ([]plan.Diagnosis, error) { return []plan.Diagnosis{d}, nil }
	return rule.Rule{Cause: d.Cause(), System: system, Symptom: symptom, Detect: detect}
}

func fails(system rule.System, err error) rule.Rule {
	return rule.Rule{System: system, Detect: func(context.Context, *access.View) ([]plan.Diagnosis, error) { return nil, err }}
}

func take(t *testing.T, list ...rule.Rule) Survey {
	return Take(t.Context(), access.New(format.Target{}), list, time.Minute)
}

func TestFolding(t *testing.T) {
	hook, backend := plan.Object{Kind: "Webhook", Name: "hook"}, plan.Object{Kind: "Deployment", Namespace: "n", Name: "hook"}
	about := func(cause format.Cause, chain ...plan.Object) plan.Diagnosis {
		return plan.Escalate(chain[0].Subject(), "", "").Of(cause).Through(chain...)
	}
	s := take(t,
		finds(rule.Workloads, true, about("crashing", backend).OfTenant(true)),
		finds(rule.Webhooks, true, about("calls", hook, backend)),
		finds(rule.Workloads, true, about("refused", plan.Object{Kind: "Deployment", Name: "web"}).Blaming(plan.AnyFindingOf("calls"))),
		finds(rule.Workloads, false, about("oom", backend).OfTenant(true)),
		finds(rule.Nodes, true, about("unrelated", plan.Object{Kind: "Node", Name: "hook"})))
	if len(s.Diagnoses) != 2 || s.Diagnoses[1].Cause() != "unrelated" {
		t.Fatalf("got %+v", s.Diagnoses)
	}
	if top := s.Diagnoses[0]; top.Cause() != "oom" || len(top.Symptoms) != 3 || top.Workload {
		t.Errorf("want oom with three symptoms, raised to the platform's severity, got %+v", top)
	}
}

func TestSymptomsThatBlameEachOtherAreNotLost(t *testing.T) {
	s := take(t,
		finds(rule.DNS, true, plan.Escalate("a", "", "").Of("a").Blaming(plan.AnyFindingOf("b"))),
		finds(rule.DNS, true, plan.Escalate("b", "", "").Of("b").Blaming(plan.AnyFindingOf("a"))))
	if len(s.Diagnoses) != 1 || len(s.Diagnoses[0].Symptoms) != 1 {
		t.Errorf("got %+v", s.Diagnoses)
	}
}

func TestWhatCountsAsChecked(t *testing.T) {
	panics := rule.Rule{System: rule.NSX, Detect: func(context.Context, *access.View) ([]plan.Diagnosis, error) { panic("nil field") }}
	s := take(t,
		fails(rule.DNS, nil), fails(rule.DNS, plan.Unseen("a part")), fails(rule.DNS, access.ErrNotConfigured),
		fails(rule.Nodes, nil), fails(rule.Nodes, errors.New("forbidden")),
		fails(rule.Etcd, access.ErrNotConfigured), panics)
	want := []Gap{
		{System: "dns", Reason: "a part", Configured: false}, {System: "nodes", Reason: "forbidden", Configured: true}, {System: "etcd", Reason: "not configured", Configured: false},
		{System: "nsx", Reason: "an answer could not be understood: nil field", Configured: true},
	}
	if !slices.Equal(s.Checked, []string{"dns"}) || !slices.Equal(s.NotChecked, want) {
		t.Errorf("checked %v, and not %v", s.Checked, s.NotChecked)
	}
}

func TestATenantsTroubleCountsOnlyOnRequest(t *testing.T) {
	s := take(t, finds(rule.Workloads, true, plan.Escalate("shop/web", "", "").Of("crashing").OfTenant(true)))
	var out strings.Builder
	if err := s.WriteJSON(&out); err != nil || !strings.Contains(out.String(), `"severity":"workload"`) {
		t.Errorf("got %s, %v", &out, err)
	}
	if s.Failing(false) || !s.Failing(true) {
		t.Error("a tenant's finding must fail the look with --workloads, and only then")
	}
}

func TestAFaultCanExplainWhyItsOwnSystemWasNotChecked(t *testing.T) {
	plain := plan.Escalate("vcenter", "", "").Of("full")
	hiding := plain
	hiding.HidesSystem = true
	for _, tt := range []struct {
		found       plan.Diagnosis
		unread      rule.System
		unexplained bool
	}{{hiding, rule.VCenter, false}, {plain, rule.VCenter, true}, {hiding, rule.NSX, true}} {
		s := take(t, finds(rule.VCenter, false, tt.found), fails(tt.unread, errors.New("503")))
		if !s.Incomplete() || s.Unexplained() != tt.unexplained {
			t.Errorf("%+v: incomplete is %t, and unexplained is %t", tt, s.Incomplete(), s.Unexplained())
		}
	}
}
