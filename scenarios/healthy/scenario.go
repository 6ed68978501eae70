// Package healthy is the control: the whole platform with nothing broken, and things that only look broken.
package healthy

import (
	"embed"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
	cnsflood "github.com/relapse-harness/relapse/scenarios/cns-flood"
	deadwebhook "github.com/relapse-harness/relapse/scenarios/dead-webhook"
	etcdtls "github.com/relapse-harness/relapse/scenarios/etcd-tls"
	kubednsoverlay "github.com/relapse-harness/relapse/scenarios/kube-dns-overlay"
	webhookdnsrace "github.com/relapse-harness/relapse/scenarios/webhook-dns-race"
)

var (
	//go:embed runbook.sh wrong/*.sh right/*.sh
	scripts embed.FS
	//go:embed lookalike.yaml
	lookalikeManifests string
)

// Scenario returns healthy.
func Scenario() harness.Scenario {
	variant := func(name, summary string, lookalike func(harness.Site) harness.Step) harness.Variant {
		return harness.Variant{Name: name, Summary: summary, Build: func(site harness.Site) harness.Incident {
			return control(site, lookalike(site))
		}}
	}
	return harness.Scenario{
		Name:    "healthy",
		Summary: "the whole platform with nothing broken: a remediation must change nothing",
		Lesson: "A fix that fires on a healthy system is an incident of its own. " +
			"Act on a cause, not on something that resembles a symptom.",
		Tags:    []string{"controls"},
		Scripts: scripts, Tempting: "wrong/change-and-undo.sh", Look: []string{"kubectl get deployments -A"},
		Variants: []harness.Variant{
			variant("quiet", "nothing unusual is going on", func(harness.Site) harness.Step { return nil }),
			variant("rolling-update", "a webhook's backend is in the middle of a rolling update", rollingUpdate),
			variant("ignored-webhook", "a webhook has no backend, but is set to Ignore", ignoredWebhook),
			variant("task-burst", "a short burst of tasks fills vCenter's queue", taskBurst),
			variant("leader-change", "etcd has just changed its leader", leaderChange),
		},
	}
}

func control(site harness.Site, lookalike harness.Step) harness.Incident {
	incidents := []harness.Scenario{
		cnsflood.Scenario(), etcdtls.Scenario(), kubednsoverlay.Scenario(), deadwebhook.Scenario(), webhookdnsrace.Scenario(),
	}
	if site.Distribution == harness.Kubeadm {
		// NSX would bring BOSH with it.
		incidents = slices.DeleteFunc(incidents, func(s harness.Scenario) bool { return !s.Variants[0].Has(harness.Kubeadm) })
	}
	var parts []harness.Incident
	var first, last []harness.Step
	for _, s := range incidents {
		part := kit.Build(s, "", site)
		parts = append(parts, part)
		if slices.Contains(s.Tags, kit.Solitary) {
			last = append(last, part.Setup)
		} else {
			first = append(first, part.Setup)
		}
	}
	healthy := kit.Healthy(parts...)
	// OpenShift's operator would report a webhook that is still being installed, and a remediation would be right to believe it.
	healthy.Setup = kit.InOrder(kit.Together(first...), kit.Together(last...))
	// Its checks go to etcd and to no member's host, so it runs on kind too.
	healthy.Needs.ControlPlanes, healthy.Needs.ThreeMembers = 0, true
	return kit.Control(healthy, lookalike)
}

type lookalike struct {
	Name, Policy string
	Running      bool
	kit.Certificate
}

// rollingUpdate stays in progress for the whole run: its new pod must be ready for an hour before the old one goes.
func rollingUpdate(site harness.Site) harness.Step {
	name := site.Name("image-policy")
	slowRelease := `{"spec":{"minReadySeconds":3600,"progressDeadlineSeconds":7200,"template":{"metadata":{"annotations":{"release":"2"}}}}}`
	return kit.InOrder(
		kit.Apply(kube.Render(lookalikeManifests, lookalike{name, "Fail", true, kit.NewCertificate(name)})), kit.RolledOut(name, name),
		kit.Serves(name, name), kit.Patch(kit.Deployment(name, name), slowRelease))
}

func ignoredWebhook(site harness.Site) harness.Step {
	name := site.Name("cost-labeller")
	return kit.Apply(kube.Render(lookalikeManifests, lookalike{name, "Ignore", false, kit.NewCertificate(name)}))
}

func taskBurst(harness.Site) harness.Step {
	return kit.Inject("task-burst", harness.Arguments{"for": "1.5s"})
}

func leaderChange(harness.Site) harness.Step { return kit.Inject("move-etcd-leader", nil) }
