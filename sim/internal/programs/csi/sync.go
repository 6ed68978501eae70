package csi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

const driverName = "csi.vsphere.vmware.com"

// fullSync runs in the leader. It follows a change to the cluster-id in the mounted Secret, and makes one up if that has none.
func fullSync(p *program.Process, kube client.Reader, session *vsphere.Session) manager.RunnableFunc {
	generatedID := strings.ToLower(rand.Text())
	read := func(ctx context.Context) (vsphere.Cluster, error) {
		cluster := vsphere.Cluster{ID: generatedID, Volumes: map[string]string{}}
		id, err := p.ReadFile("/etc/vmware/wcp/cluster-id")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return cluster, fmt.Errorf("read the cluster-id: %w", err)
		}
		if len(id) > 0 {
			cluster.ID = string(id)
		}
		var volumes corev1.PersistentVolumeList
		if err := kube.List(ctx, &volumes); err != nil {
			return cluster, fmt.Errorf("list the persistent volumes: %w", err)
		}
		for _, volume := range volumes.Items {
			if source := volume.Spec.CSI; source != nil && source.Driver == driverName {
				cluster.Volumes[source.VolumeHandle] = volume.Name
			}
		}
		return cluster, nil
	}
	return func(ctx context.Context) error {
		syncer := &vsphere.Syncer{Session: session, Log: p.Log()}
		syncer.Run(ctx, read)
		return nil
	}
}
