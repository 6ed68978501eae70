package dns

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.CorefileInvalid,
		System:   rule.DNS,
		Subject:  "the Corefile's ConfigMap, as NAMESPACE/NAME",
		Evidence: "A DNS pod exits with `Error during parsing`",
		Remedy: "Take out or rename the lines that CoreDNS has dropped, and replace only the pods that crash. " +
			"Migrating the whole file is disruptive. Escalate any other error",
		Reads:     reads("configmaps"),
		DependsOn: []rule.System{rule.Etcd},
		Detect:    eachServer((*server).diagnoseCorefile),
	})
}

const corefile = "Corefile"

// diagnoseCorefile leaves alone the pods that still serve an older file.
func (s *server) diagnoseCorefile(ctx context.Context) (*plan.Diagnosis, error) {
	unready := s.unready()
	crash, err := s.FindCrash(ctx, unready, "Error during parsing")
	if crash == nil {
		return nil, rule.Optional("why DNS pods crash", err)
	}
	config, err := s.corefileOf(ctx, crash.Pod)
	if err != nil {
		return nil, err
	}
	w := s.index.Of(crash.Pod)
	name := cmp.Or(config.Name, w.Name)
	subject, evidence := w.Namespace+"/"+name, fmt.Sprintf("pod %s exits with: %s", crash.Pod.Name, crash.LastWords)
	d := plan.Escalate(subject, evidence, "correct that line, and restart no DNS pod before then",
		s.Kubectl("edit", "configmap", "-n", w.Namespace, name))
	if edited, whole := modernise(config.Data[corefile], crash.LastWords); edited != "" && w.Deployment != nil {
		edit := action.EditConfigMap{ConfigMap: action.KeyOf(config), Entry: corefile, From: action.Digest(config.Data[corefile]),
			To: edited}
		step := plan.Do(edit, "in ConfigMap "+name+", remove what CoreDNS has dropped", "the rest of the file stays as it is")
		if whole {
			step = plan.Do(edit, "migrate the Corefile in ConfigMap "+name, "this adds new defaults, and loses the file's comments").
				Disrupting()
		}
		d = plan.Repair(subject, evidence, step.Lasting(),
			plan.Do(action.Replace(unready...), "replace the pods that crash", "their backoff can be five minutes"),
			plan.Do(action.AwaitRollout{Deployment: action.KeyOf(w.Deployment)}, "wait for "+w.Ref(), "ready pods are the proof").Lasting())
	}
	return new(d.Affecting(affected + ", once the DNS pods that have an older file are gone").Through(s.index.ChainOf(s.service)...)), nil
}

// corefileOf is an empty ConfigMap if none that the pod mounts has a Corefile.
func (s *server) corefileOf(ctx context.Context, pod *corev1.Pod) (*corev1.ConfigMap, error) {
	for _, mounted := range pod.Spec.Volumes {
		if mounted.ConfigMap == nil {
			continue
		}
		config, err := access.Get[corev1.ConfigMap](ctx, s.Kube, client.ObjectKey{Namespace: pod.Namespace, Name: mounted.ConfigMap.Name})
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if _, found := config.Data[corefile]; found {
			return config, nil
		}
	}
	return &corev1.ConfigMap{}, nil
}
