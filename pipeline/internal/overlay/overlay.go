// Package overlay tells apart the faults of an NSX-T pod network, which all look alike from Kubernetes.
package overlay

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// requiredMTU leaves room for Geneve and its options around a 1500-byte packet.
const requiredMTU = 1600

const affected = "every new pod of the cluster, its add-ons first"

type inspection struct {
	*access.Systems
	nsx     *nsxclient.Client
	nodes   func() ([]transportNode, error)
	workers func() ([]worker, error)
}

// probe looks at one layer.
type probe func(context.Context) ([]plan.Diagnosis, error)

// Detect reports only the first layer that has a fault, since a fault shows again in the layers that depend on it:
// a stopped agent breaks the hyperbus channel, and a low profile MTU fails the path probe.
func Detect(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	nsx, err := v.NSXClient()
	if err != nil {
		return nil, err
	}
	in := &inspection{Systems: v.Systems, nsx: nsx}
	in.nodes = sync.OnceValues(func() ([]transportNode, error) { return nsxclient.List[transportNode](ctx, nsx, "transport-nodes") })
	in.workers = sync.OnceValues(func() ([]worker, error) { return in.listWorkers(ctx) })
	layers := []probe{in.postDeploy, in.hostname, in.managerHealth, in.pools, in.profiles, in.agents, in.ncp, in.hyperbus, in.path}
	found, errs := make([][]plan.Diagnosis, len(layers)), make([]error, len(layers))
	var all sync.WaitGroup
	for i, layer := range layers {
		all.Go(func() {
			if found[i], errs[i] = layer(ctx); errors.Is(errs[i], access.ErrNotConfigured) {
				errs[i] = plan.Unseen("the director's settings: the target has no bosh")
			}
		})
	}
	all.Wait()
	for i := range layers {
		if len(found[i]) > 0 {
			return in.withErrand(found[i]), errors.Join(append(errs[:i+1], plan.Unseen("faults that this one may cause or hide: look again once it is mended"))...)
		}
	}
	return nil, errors.Join(errs...)
}

// withErrand joins a layer's repairs into one plan that ends by running the errand again.
func (in *inspection) withErrand(found []plan.Diagnosis) (diagnoses []plan.Diagnosis) {
	repair := plan.Diagnosis{Affected: affected}
	for _, d := range found {
		if len(d.Steps) == 0 {
			diagnoses = append(diagnoses, d.Affecting(affected))
			continue
		}
		repair.Findings, repair.Steps = append(repair.Findings, d.Findings...), append(repair.Steps, d.Steps...)
	}
	if len(repair.Steps) == 0 {
		return diagnoses
	}
	if in.BOSH != nil && len(diagnoses) == 0 {
		repair.Steps = append(repair.Steps,
			plan.Do(action.AwaitWorkers{}, "wait for the workers", "the errand needs their kubelets"),
			plan.Do(action.RunErrand{}, "run the apply-addons errand", "the add-ons need the network that was broken"))
	}
	return append(diagnoses, repair)
}

func one(d plan.Diagnosis) ([]plan.Diagnosis, error) { return []plan.Diagnosis{d}, nil }

func (in *inspection) postDeploy(ctx context.Context) ([]plan.Diagnosis, error) {
	rows, err := access.BOSHRows[struct {
		PostDeploy string `json:"post_deploy_scripts"`
	}](ctx, in.Systems, "env")
	switch {
	case err != nil || len(rows) > 0 && rows[0].PostDeploy == "true":
		return nil, err
	case len(rows) == 0 || rows[0].PostDeploy == "":
		return nil, plan.Unseen("post-deploy scripts: this director does not show that setting; see the BOSH tile")
	}
	return one(plan.Escalate(format.PostDeployOff, "director", "the director runs no post-deploy scripts", "select Enable Post Deploy Scripts in the BOSH tile and apply the change",
		action.RunErrand{}.Commands(in.Systems)...))
}

var externalHostname = regexp.MustCompile(`external[-_]hostname: *(\S*_\S*)`)

func (in *inspection) hostname(ctx context.Context) ([]plan.Diagnosis, error) {
	manifest, err := in.RunBOSH(ctx, "manifest")
	name := externalHostname.FindStringSubmatch(manifest)
	if name == nil {
		return nil, err
	}
	valid := strings.ReplaceAll(name[1], "_", "-")
	return one(plan.Escalate(format.HostnameUnderscore, name[1], "the cluster's external hostname has an underscore",
		"create the cluster again with --external-hostname "+valid, text.Command("tkgi", "create-cluster", "NAME", "--plan", "PLAN", "--external-hostname", valid)))
}
