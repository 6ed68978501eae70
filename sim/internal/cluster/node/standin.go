package node

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/standin"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// runNeutral is the program of a container for which nothing runs.
func runNeutral(ctx context.Context, inst *instance) int {
	mounted := func() (files [][]byte) {
		for _, v := range inst.pod.volumes {
			if v.projection != nil {
				files = slices.AppendSeq(files, maps.Values(v.projection.current()))
			}
		}
		return files
	}
	container := standin.Container{Pod: inst.pod.latest.Load(), Spec: inst.spec, Listen: inst.shell.Listen, Mounted: mounted}
	inst.pod.node.Registry.StandIns.Run(ctx, container)
	return 0
}

// withoutProbes lets a neutral stand-in be ready at once. The probes are for a program that is not there.
func withoutProbes(spec corev1.Container) *corev1.Container {
	spec.StartupProbe, spec.ReadinessProbe, spec.LivenessProbe = nil, nil, nil
	return &spec
}

// programPort is where relapse's servers listen.
const programPort = 8080

// standIn finds where a site's pod keeps its certificate.
func (inst *instance) standIn() *program.StandIn {
	found := &program.StandIn{}
	for _, mount := range inst.spec.VolumeMounts {
		if _, err := inst.shell.Files.Stat(path.Join(mount.MountPath, corev1.TLSCertKey)); err == nil {
			found.TLSDir = path.Clean(mount.MountPath)
		}
	}
	return found
}

// listenAsStandIn makes the program answer on every port of its pod, since the site's Service and probes name ports of their own.
func (inst *instance) listenAsStandIn(port uint16) (net.Listener, error) {
	listener, err := inst.shell.Listen(port)
	if err != nil || port != programPort {
		return listener, err
	}
	pods, place := inst.pod.node.Network, inst.pod.where()
	remove := pods.Gateway(place, func(ctx context.Context, asked uint16) (net.Conn, error) {
		if asked == port {
			return nil, net.ErrClosed
		}
		return pods.Dial(ctx, network.Place{IP: place.IP}, netip.AddrPortFrom(place.IP, port))
	})
	context.AfterFunc(inst.alive, remove)
	return listener, nil
}

// checkStandIn gives a program a moment to listen. One that never does, such as a controller, is up once it has run that long.
func (inst *instance) checkStandIn(ctx context.Context) error {
	if time.Since(inst.began) >= time.Second {
		return nil
	}
	return inst.checkPort(ctx, "", intstr.FromInt32(programPort))
}
