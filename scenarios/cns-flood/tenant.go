package cnsflood

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kube"
	"github.com/relapse-harness/relapse/internal/sim/supervisor"
	"github.com/relapse-harness/relapse/scenarios/internal/kit"
)

var (
	//go:embed cluster.yaml
	clusterManifests string
	//go:embed volume.yaml
	volumeManifests string
	//go:embed pod.yaml
	podManifest string
)

var csiDeployment = client.ObjectKey{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller"}

// spareClaim belongs to no guest cluster. The checks attach and detach it.
const spareClaim = "scratch"

// tenant is a namespace with one guest cluster.
type tenant struct {
	Namespace, Cluster string
	Nodes, Volumes     int
}

func (in *incident) setUp(ctx context.Context, p *harness.Platform) error {
	ca, err := os.ReadFile(p.VCenter.PodLogin.CAFile)
	if err != nil {
		return err
	}
	install := supervisor.Install{CSIReplicas: in.csiReplicas, VCenter: p.VCenter.PodLogin, CA: ca}
	install.CSIVersion, install.CAPIVersion = in.versions()
	return kit.InOrder(kit.Apply(supervisor.Definitions()), kit.Together(kit.Apply(install.Manifests()), in.owner.setUp, in.neighbour.setUp))(ctx, p)
}

// setUp adds the volumes once every node is there, so that they spread evenly.
func (t tenant) setUp(ctx context.Context, p *harness.Platform) error {
	var claims []harness.Step
	for i := range t.Volumes {
		claims = append(claims, t.claim(fmt.Sprintf("%s-data-%d", t.Cluster, i), true))
	}
	return kit.InOrder(
		kit.Apply(kube.Render(clusterManifests, t)), t.claim(spareClaim, false),
		clusterBecomesReady(t.Namespace, t.Cluster), kit.Together(claims...))(ctx, p)
}

// claim makes a volume in vCenter and a claim on it, which the guest cluster mounts if inUse.
func (t tenant) claim(name string, inUse bool) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		id, err := p.VCenter.CreateVolume(ctx, t.Namespace+"-"+name)
		if err != nil {
			return err
		}
		return p.Apply(ctx, kube.Render(volumeManifests, struct {
			tenant
			Name, ID string
			InUse    bool
		}{t, name, id, inUse}))
	}
}

func (t tenant) cluster() *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Cluster}}
}

func clusterReady(ctx context.Context, p *harness.Platform, namespace, name string) error {
	var cluster clusterv1.Cluster
	if err := p.Kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &cluster); err != nil {
		return err
	}
	if len(cluster.Status.Conditions) == 0 {
		return errors.New("cluster " + name + " has no status")
	}
	if ready := cluster.Status.Conditions[0]; ready.Status != corev1.ConditionTrue {
		return fmt.Errorf("cluster %s is not Ready: %s", name, ready.Message)
	}
	return nil
}

func clusterBecomesReady(namespace, name string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		return kube.Await(ctx, p.Kube, &clusterv1.ClusterList{}, func(ctx context.Context) error { return clusterReady(ctx, p, namespace, name) }, client.InNamespace(namespace))
	}
}
