package etcd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const restoreRewind = "etcd-restore-rewind"

func init() {
	rule.Register(rule.Rule{
		Cause:    restoreRewind,
		System:   rule.Etcd,
		Subject:  `the word "etcd"`,
		Evidence: "The API server's cache is at a later revision than etcd itself",
		Remedy:   "Escalate: restore a new snapshot with a revision bump, or restart the API servers and all that watches them",
		Reads:    []string{"namespaces", "pods", "leases.coordination.k8s.io", "configmaps"},
		Detect:   detectRewind,
	})
}

func detectRewind(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	if v.Etcd == nil {
		return nil, access.ErrNotConfigured
	}
	// The cache is read first, so that a write in between can only put etcd ahead.
	cached := cachedRevision(ctx, v)
	if cached == 0 {
		return nil, nil
	}
	if c, err := statuses(v); err != nil || c.revision() >= cached {
		return nil, err
	}
	c, err := sortAnswers(askAll(ctx, v))
	leads := slices.ContainsFunc(c.answered, answer.leads)
	if err != nil || !leads || c.revision() >= cached {
		return nil, err
	}
	evidence := fmt.Sprintf("etcd is at revision %d, and the API server has seen revision %d, so watchers are waiting for the future",
		c.revision(), cached)
	advice := "if this is the cluster's own etcd, it has been restored without --bump-revision. Take a new snapshot, and restore that " +
		"with --bump-revision and --mark-compacted. Or restart the API servers, and then every controller, kubelet and proxy. " +
		"Restoring the old snapshot again would lose the newer writes"
	d := plan.Escalate("etcd", evidence, advice, "etcdctl endpoint status --cluster -w json")
	return []plan.Diagnosis{d.Affecting("everything that watches the cluster: it acts on what was true before the restore")}, nil
}

func (c endpoints) revision() (latest int64) {
	for _, a := range c.answered {
		latest = max(latest, a.status.Header.GetRevision())
	}
	return latest
}

// cachedRevision is 0 if the API server cannot be asked, which the rules about the control plane report.
// Asking for resourceVersion 0 has it answer from its cache.
func cachedRevision(ctx context.Context, v *access.View) (latest int64) {
	if v.Reachable() != nil {
		return 0
	}
	for _, path := range []string{"/api/v1/namespaces", "/api/v1/pods", "/api/v1/configmaps", "/apis/coordination.k8s.io/v1/leases"} {
		answer := v.Fetch(ctx, askLimit, path, "resourceVersion", "0", "fieldSelector", "metadata.name=-")
		var list metav1.List
		if answer.Err == nil && json.Unmarshal([]byte(answer.Body), &list) == nil {
			revision, _ := strconv.ParseInt(list.ResourceVersion, 10, 64) // Anything else is no revision of etcd's.
			latest = max(latest, revision)
		}
	}
	return latest
}
