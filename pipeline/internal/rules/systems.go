package rules

// Each of these packages registers its rules.
import (
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/apiservice"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/controlplane"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/deletions"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/dns"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/etcd"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/journal"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/nodes"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/objects"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/operators"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/overlay"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/volumes"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/vsphere"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/webhook"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/workloads"
)
