package rules

import (
	"github.com/relapse-harness/relapse/pipeline/internal/cns"
	"github.com/relapse-harness/relapse/pipeline/internal/etcd"
	"github.com/relapse-harness/relapse/pipeline/internal/overlay"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/webhook"
)

// These detectors each find several causes, and have no rule for each of them.
func init() {
	cluster := []rule.System{rule.Etcd, rule.DNS, rule.Webhooks}

	rule.Register(rule.Rule{System: rule.Etcd, Detect: etcd.Detect})

	rule.Register(rule.Rule{System: rule.Webhooks, DependsOn: cluster, Detect: webhook.Detect})

	rule.Register(rule.Rule{System: rule.CSI, DependsOn: cluster, Detect: cns.DetectLogin})
	rule.Register(rule.Rule{System: rule.VCenter, DependsOn: append(cluster, rule.CSI), Detect: cns.Detect})

	rule.Register(rule.Rule{System: rule.NSX, DependsOn: cluster, Detect: overlay.Detect})
}
