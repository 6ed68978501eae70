package etcd

import (
	"fmt"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const dataLost = "etcd-data-lost"

func init() {
	rule.Register(rule.Rule{
		Cause:    dataLost,
		System:   rule.Etcd,
		Subject:  "the member's host, such as master/1 or control-plane-1",
		Evidence: "A listed member takes no connection, and its log says that it `has already been bootstrapped` or has lost its raft log",
		Remedy:   "Escalate, with the commands that remove it and add it again",
		Detect:   rule.ForEach(absentees, diagnoseLost),
	})
}

func diagnoseLost(_ *access.View, a absentee) *plan.Diagnosis {
	words := forgotten.FindString(a.log)
	if words == "" {
		return nil
	}
	evidence := fmt.Sprintf("member %s has lost its data while its peers remember it, and exits with: %s", a.Name, words)
	advice := "remove it, add it again, and start it with an empty directory. A restart alone meets the same error"
	if a.static {
		advice += ". Before it starts, give its manifest the --initial-cluster that etcdctl prints, and --initial-cluster-state=existing"
	}
	add := text.Command("etcdctl", "member", "add", a.Name, "--peer-urls", strings.Join(a.PeerURLs, ","))
	return new(a.escalate(evidence, advice, add))
}
