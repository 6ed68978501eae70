package controlplane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

const listStorm = "list-storm"

// dumpPath lists the requests that are waiting or running: https://kubernetes.io/docs/reference/debug-cluster/flow-control/.
const dumpPath = "/debug/api_priority_and_fairness/dump_requests"

func init() {
	rule.Register(rule.Rule{
		Cause:    listStorm,
		System:   rule.ControlPlane,
		Subject:  "the workload, as NAMESPACE/NAME, or else the user's name",
		Evidence: "The API server is overloaded, and most of the requests in its queues are one user's lists",
		Remedy:   "Escalate: queue that user's requests with a FlowSchema, and then withdraw the workload",
		Reads:    workload.Reads(access.MetricsReads(dumpPath)...),
		Explains: []format.Cause{rejecting},
		Detect:   detectStorm,
	})
}

func detectStorm(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	l, err := currentLoad(v)
	if !l.overloaded() {
		return nil, err
	}
	answer := v.Fetch(ctx, 5*time.Second, dumpPath, "includeRequestDetails", "1")
	if answer.Err != nil {
		return nil, rule.Optional("whose requests overload the API server", answer.Err)
	}
	user, lists, all := busiestLister(answer.Body)
	if lists*2 <= all {
		return nil, nil
	}
	subject := user
	var chain []plan.Object
	// An overloaded API server may not list the workloads, and the user's name is then the subject.
	if index, err := workload.All(v); err == nil {
		senders := rule.Where(index.Workloads, func(w *workload.Workload) bool {
			return user == w.User() && slices.ContainsFunc(w.Pods, workload.Live)
		})
		// The API server cannot tell apart the workloads that share an account.
		if len(senders) == 1 {
			subject, chain = senders[0].Subject(), []plan.Object{senders[0].Object}
		}
	}
	evidence := fmt.Sprintf("%s. Of the %d requests that it holds, %d are lists by %s", l.describeOverload(), all, lists, user)
	advice := "give that user a FlowSchema with a small priority level of its own, and then withdraw the workload. " +
		"Deleting all its pods or restarting the API server makes them all list at once"
	d := plan.Escalate(subject, evidence, advice, v.Kubectl("get", "--raw", dumpPath+"?includeRequestDetails=1"),
		v.Kubectl("get", "flowschemas"))
	return []plan.Diagnosis{d.Affecting("every client that shares its priority level").Through(chain...)}, nil
}

// busiestLister reads the dump, which is a table with commas between its columns.
func busiestLister(dump string) (user string, lists, all int) {
	counts := map[string]int{}
	userColumn, verbColumn := -1, -1
	for line := range strings.Lines(dump) {
		cells := strings.Split(line, ",")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if userColumn < 0 || verbColumn < 0 {
			userColumn, verbColumn = slices.Index(cells, "UserName"), slices.Index(cells, "Verb")
			continue
		}
		if len(cells) <= max(userColumn, verbColumn) {
			continue
		}
		all++
		if name := cells[userColumn]; cells[verbColumn] == "list" {
			counts[name]++
			if counts[name] > lists {
				user, lists = name, counts[name]
			}
		}
	}
	return user, lists, all
}
