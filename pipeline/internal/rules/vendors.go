package rules

// Each of these packages registers its rules.
import (
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/cns"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/etcd"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/overlay"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/webhook"
)
