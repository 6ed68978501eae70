package rules

// Each of these packages registers its rules.
import (
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/apiservice"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/dns"
	_ "github.com/relapse-harness/relapse/pipeline/internal/rules/journal"
)
