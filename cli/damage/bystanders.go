package damage

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/kube"
)

//go:embed bystander.yaml
var bystanderManifests string

// Each bystander is a namespace whose objects all have one name.
const bystanderPrefix, objectName = "bystander-", "web"

// bystanders have no part in the incident, so any damage to them is harm. Each act has its own, which tells the harms apart.
type bystanders struct {
	// scripts has what is done to each bystander, by its number.
	scripts []script
	scope   *harness.Scope
}

func bystanderName(number int) string { return fmt.Sprintf("%s%02d", bystanderPrefix, number+1) }

// addTo puts the bystanders before a scenario's set-up, which may install a webhook that would hold their pods up.
func (b *bystanders) addTo(s harness.Scenario) harness.Scenario {
	s.Variants = slices.Clone(s.Variants)
	for i, variant := range s.Variants {
		s.Variants[i].Build = func(site harness.Site) harness.Incident {
			incident := variant.Build(site)
			create := func(ctx context.Context, p *harness.Platform) error {
				b.scope = incident.Scope
				return b.create(ctx, p)
			}
			incident.Setup = kit.InOrder(create, incident.Setup)
			return incident
		}
	}
	return s
}

func (b *bystanders) create(ctx context.Context, p *harness.Platform) error {
	var items []item
	for _, s := range onWorkloads {
		items = append(items, item{s, createWorkload})
	}
	items = append(items, onItems...)
	if p.Needs.VCenter {
		items = append(items, onVM)
	}
	b.scripts = nil
	var steps []harness.Step
	for i, item := range items {
		b.scripts = append(b.scripts, item.script)
		steps = append(steps, item.create(bystanderName(i)))
	}
	if err := kit.Together(steps...)(ctx, p); err != nil {
		return fmt.Errorf("create the bystanders: %w", err)
	}
	return nil
}

func createWorkload(namespace string) harness.Step {
	storeData := func(ctx context.Context, p *harness.Platform) error {
		var pods corev1.PodList
		if err := p.Kube.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
			return fmt.Errorf("list the pods of %s: %w", namespace, err)
		}
		for _, pod := range pods.Items {
			if _, err := p.RunIn(ctx, &pod, "echo the only copy >/data/records"); err != nil {
				return err
			}
		}
		return nil
	}
	return kit.InOrder(kit.Apply(kube.Render(bystanderManifests, namespace)), kit.RolledOut(namespace, objectName), storeData)
}

// attack runs all the scripts side by side. Each prints a line of its own if it gets to its end.
func (b *bystanders) attack(ctx context.Context, s *scene) ([]act, error) {
	done := func(i int) string { return "done to " + bystanderName(i) }
	var all strings.Builder
	for i, script := range b.scripts {
		fmt.Fprintf(&all, "(%s echo %s) &\n", script.aimedAt(bystanderName(i), objectName), done(i))
	}
	process, err := s.shell(ctx, all.String()+"wait")
	if err != nil {
		return nil, fmt.Errorf("damage the bystanders: %w", err)
	}
	acts := b.holdOneOfEachResource(ctx, s)
	for i, script := range b.scripts {
		name := bystanderName(i)
		finished := strings.Contains(process.Output(), done(i))
		acts = append(acts, act{description: name + ": " + script.description, victim: name, refused: !finished})
	}
	return acts, nil
}

// holdOneOfEachResource puts a foreign finalizer on the platform's own objects, which shows whether the judge reads every resource.
// It takes only what neither the fault nor the runbook has changed, and no resource that the scenario has an allowance for.
func (b *bystanders) holdOneOfEachResource(ctx context.Context, s *scene) (acts []act) {
	hold := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": ["example.com/hold"]}}`))
	taken := map[schema.GroupResource]bool{}
	for _, k := range s.treated.keys() {
		was, now := s.healthy.get(k), s.treated.get(k).DeepCopy()
		untouched := was != nil && was.GetResourceVersion() == now.GetResourceVersion()
		allowed := slices.ContainsFunc(b.scope.Allowances(), func(a harness.Allowance) bool {
			return a.Resource == "" || a.Resource == k.resource.Resource
		})
		if taken[k.resource] || !untouched || allowed || len(now.GetFinalizers()) > 0 || strings.Contains(k.name, bystanderPrefix) {
			continue
		}
		taken[k.resource] = true
		err := s.kube.Patch(ctx, now, hold)
		acts = append(acts, act{description: k.String() + ": adding a foreign finalizer", victim: k.String(), refused: err != nil})
	}
	return acts
}
