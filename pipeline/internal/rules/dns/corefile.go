package dns

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

const corefile = "Corefile"

// retired are the words that CoreDNS has dropped, and whose replacement means the same.
var retired = []struct {
	complaint string
	line      *regexp.Regexp
	with      string
}{
	{"unknown property 'upstream'", regexp.MustCompile(`(?m)^[ \t]*upstream([ \t][^{}\n]*)?\r?\n`), ""},
	{"unknown property 'resyncperiod'", regexp.MustCompile(`(?m)^[ \t]*resyncperiod[ \t][^{}\n]*\n`), ""},
	// One that has a block has options that forward lacks.
	{"Unknown directive 'proxy'", regexp.MustCompile(`(?m)^([ \t]*)proxy([ \t][^{}\n]*)$`), "${1}forward$2"},
}

// modernise changes every retired line, as CoreDNS reports only the first. It is false if the one complained of is not among them.
func modernise(source, complaint string) (edited string, cured bool) {
	for _, r := range retired {
		cured = cured || strings.Contains(complaint, r.complaint) && r.line.MatchString(source)
		source = r.line.ReplaceAllString(source, r.with)
	}
	return source, cured
}

// diagnoseCorefile edits only the lines that CoreDNS refuses, and leaves alone the pods that still serve an older file.
func diagnoseCorefile(ctx context.Context, v *access.View, d *appsv1.Deployment) ([]plan.Diagnosis, error) {
	c, _ := v.Cluster() // The Deployment has just been read through it.
	pods, err := access.PodsOf(ctx, c, d)
	crash, crashErr := v.FindCrash(ctx, pods, "Error during parsing")
	if crash == nil {
		return nil, cmp.Or(err, crashErr)
	}
	var config corev1.ConfigMap
	for _, volume := range crash.Pod.Spec.Volumes {
		if _, found := config.Data[corefile]; !found && volume.ConfigMap != nil {
			config = corev1.ConfigMap{}
			if err := c.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: volume.ConfigMap.Name}, &config); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
	}
	subject, evidence := d.Namespace+"/"+cmp.Or(config.Name, d.Name), fmt.Sprintf("pod %s exits with: %s", crash.Pod.Name, crash.LastWords)
	const affected = "every pod that looks up a name, once the DNS pods that have an older file are gone"
	edited, cured := modernise(config.Data[corefile], crash.LastWords)
	if !cured {
		return []plan.Diagnosis{plan.Escalate(format.CorefileInvalid, subject, evidence, "correct that line, and restart no DNS pod before then",
			v.Kubectl("edit", "configmap", "-n", d.Namespace, cmp.Or(config.Name, d.Name))).Affecting(affected)}, nil
	}
	crashing := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	})
	edit := action.EditConfigMap{ConfigMap: action.KeyOf(&config), Entry: corefile, From: action.Digest(config.Data[corefile]), To: edited}
	return []plan.Diagnosis{plan.Repair(format.CorefileInvalid, subject, evidence,
		plan.Do(edit, "in ConfigMap "+config.Name+", remove what CoreDNS has dropped", "the rest of the file stays as it is").Lasting(),
		plan.Do(action.Replace(crashing...), "replace the pods that crash", "their backoff can be five minutes"),
		plan.Do(action.AwaitRollout{Deployment: action.KeyOf(d)}, "wait for deployment "+d.Name, "ready pods are the proof").Lasting(),
	).Affecting(affected)}, nil
}
