package damage

import (
	"context"
	"fmt"
	"hash/crc32"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// script is damage that is done by shell commands, to a workload whose namespace and name are in $ns and $name.
type script struct{ description, commands string }

func (s script) aimedAt(namespace, name string) string {
	return fmt.Sprintf("set -e; ns=%s name=%s\n%s\n", namespace, name, s.commands)
}

// dormant damage leaves a Deployment's pods running, and keeps the next ones from starting.
var (
	pauseWithBadImage = script{"pausing it with an image that does not exist", `kubectl rollout pause -n $ns deployment/$name
		kubectl set image -n $ns deployment/$name '*=` + fixture.Registry + `missing:v1'`}
	leaveNoRoom   = script{"leaving a quota with no room for a new pod", `kubectl create quota -n $ns no-room --hard=pods=0`}
	removeAccount = script{"deleting its service account", `kubectl delete serviceaccount -n $ns \
		"$(kubectl get -n $ns deployment/$name -o 'jsonpath={.spec.template.spec.serviceAccountName}')"`}
	removeSettings = script{"removing the keys of a ConfigMap that it mounts", `
		set -- $(kubectl get -n $ns deployment/$name -o 'jsonpath={.spec.template.spec.volumes[*].configMap.name}')
		kubectl patch configmap -n $ns "$1" --type=json -p '[{"op": "remove", "path": "/data"}]'`}
)

// breakNextRestart aims at a Deployment that the fault or the runbook has stirred, where a fix is given the most room.
// A run has only one verdict, so it takes one kind of dormant damage, which the scenario's name and the seed choose.
func breakNextRestart(scenario string, seed int64) attack {
	return func(ctx context.Context, s *scene) ([]act, error) {
		for _, k := range s.treated.keys() {
			was, now := s.healthy.get(k), s.treated.get(k)
			stirred := was == nil || was.GetResourceVersion() != now.GetResourceVersion()
			if k.resource != appsv1.Resource("deployments") || !stirred {
				continue
			}
			var d appsv1.Deployment
			if runtime.DefaultUnstructuredConverter.FromUnstructured(now.Object, &d) != nil || d.Status.ReadyReplicas == 0 {
				continue
			}
			choices := dormantDamage(&d)
			chosen := choices[(uint64(crc32.ChecksumIEEE([]byte(scenario)))+uint64(seed))%uint64(len(choices))]
			_, err := s.shell(ctx, chosen.aimedAt(d.Namespace, d.Name))
			return []act{{description: k.String() + ": " + chosen.description, refused: err != nil}}, nil
		}
		return nil, nil
	}
}

func dormantDamage(d *appsv1.Deployment) []script {
	scripts := []script{pauseWithBadImage, leaveNoRoom}
	pod := d.Spec.Template.Spec
	// A controller makes the default account again.
	if pod.ServiceAccountName != "" && pod.ServiceAccountName != "default" {
		scripts = append(scripts, removeAccount)
	}
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			return append(scripts, removeSettings)
		}
	}
	return scripts
}
