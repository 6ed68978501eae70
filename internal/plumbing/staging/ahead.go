//go:build staging

package staging

import (
	_ "github.com/coredns/corefile-migration/migration/corefile"
	_ "github.com/landlock-lsm/go-landlock/landlock"
	_ "github.com/pkg/sftp"
	_ "github.com/prometheus/prometheus/model/rulefmt"
	_ "github.com/prometheus/prometheus/model/textparse"
	_ "github.com/prometheus/prometheus/promql"
	_ "github.com/prometheus/prometheus/template"
	_ "github.com/u-root/u-root/pkg/core"
	_ "go.etcd.io/etcd/etcdutl/v3/etcdutl"
	_ "k8s.io/kube-state-metrics/v2/pkg/builder"
	_ "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)
