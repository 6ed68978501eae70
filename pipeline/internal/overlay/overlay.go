// Package overlay tells apart the faults of an NSX-T pod network, which all look alike from Kubernetes.
package overlay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/internal/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// requiredMTU leaves room for Geneve and its options around a 1500-byte packet.
const requiredMTU = 1600

const errand = "apply-addons"

type inspection struct {
	*access.Systems
	nsx *nsxclient.Client
}

// probe looks at one layer.
type probe func(context.Context) ([]plan.Diagnosis, error)

// Detect reports only the first layer that has a fault, since a fault shows again in the layers that depend on it:
// a stopped agent breaks the hyperbus channel, and a low profile MTU fails the path probe.
func Detect(ctx context.Context, s *access.Systems) ([]plan.Diagnosis, error) {
	if s.NSX == nil {
		return nil, access.ErrNotConfigured
	}
	nsx, err := nsxclient.New(*s.NSX)
	if err != nil {
		return nil, err
	}
	in := &inspection{s, nsx}
	layers := []probe{in.postDeploy, in.hostname, in.managerHealth, in.pools, in.profiles, in.agents, in.ncp, in.hyperbus, in.path}
	found, errs := make([][]plan.Diagnosis, len(layers)), make([]error, len(layers))
	var all sync.WaitGroup
	for i, layer := range layers {
		all.Go(func() { found[i], errs[i] = layer(ctx) })
	}
	all.Wait()
	for i, layer := range layers {
		if errs[i] != nil && !errors.Is(errs[i], access.ErrNotConfigured) {
			return nil, errs[i]
		}
		if len(found[i]) > 0 {
			return in.withErrand(found[i], layer), nil
		}
	}
	return nil, nil
}

// withErrand joins a layer's repairs into one plan that ends by running the errand again.
func (in *inspection) withErrand(found []plan.Diagnosis, layer probe) (diagnoses []plan.Diagnosis) {
	var repair plan.Diagnosis
	for _, d := range found {
		if len(d.Steps) == 0 {
			diagnoses = append(diagnoses, d)
			continue
		}
		repair.Findings, repair.Steps = append(repair.Findings, d.Findings...), append(repair.Steps, d.Steps...)
	}
	if len(repair.Steps) == 0 {
		return diagnoses
	}
	if in.BOSH != nil && len(diagnoses) == 0 {
		repair.Steps = append(repair.Steps, plan.Step{Name: "run the " + errand + " errand", Reason: "the add-ons need the network that was broken", Run: in.runErrand})
	}
	repair.Verify = func(ctx context.Context) error {
		left, err := layer(ctx)
		if i := slices.IndexFunc(left, func(d plan.Diagnosis) bool { return len(d.Steps) > 0 }); i >= 0 {
			return errors.New(left[i].Findings[0].Evidence)
		}
		return err
	}
	return append(diagnoses, repair)
}

// runErrand waits for the nodes first: after a repair of etcd they are only just starting.
func (in *inspection) runErrand(ctx context.Context) error {
	err := access.Wait(ctx, func(ctx context.Context) error {
		if up, err := in.runningWorkers(ctx); !up {
			return cmp.Or(err, errors.New("a worker's kubelet is not running"))
		}
		return nil
	})
	if err == nil {
		_, err = in.RunBOSH(ctx, "run-errand", errand)
	}
	return err
}

func one(d plan.Diagnosis) ([]plan.Diagnosis, error) { return []plan.Diagnosis{d}, nil }

func (in *inspection) postDeploy(ctx context.Context) ([]plan.Diagnosis, error) {
	output, err := in.RunBOSH(ctx, "env", "--json")
	if err != nil {
		return nil, err
	}
	var env struct {
		Tables []struct {
			Rows []struct {
				PostDeploy string `json:"post_deploy_scripts"`
			}
		}
	}
	if err := json.Unmarshal([]byte(output), &env); err != nil || len(env.Tables) == 0 || len(env.Tables[0].Rows) == 0 || env.Tables[0].Rows[0].PostDeploy != "false" {
		return nil, err
	}
	return one(plan.Escalate(format.PostDeployOff, "director", "the director runs no post-deploy scripts", "select Enable Post Deploy Scripts in the BOSH tile and apply the change"))
}

var externalHostname = regexp.MustCompile(`external[-_]hostname: *(\S*_\S*)`)

func (in *inspection) hostname(ctx context.Context) ([]plan.Diagnosis, error) {
	manifest, err := in.RunBOSH(ctx, "manifest")
	name := externalHostname.FindStringSubmatch(manifest)
	if name == nil {
		return nil, err
	}
	return one(plan.Escalate(format.HostnameUnderscore, name[1], "the cluster's external hostname has an underscore",
		"create the cluster again with --external-hostname "+strings.ReplaceAll(name[1], "_", "-")))
}
