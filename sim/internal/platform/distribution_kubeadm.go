package platform

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/backend/embedded"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/node"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
	"github.com/relapse-harness/relapse/sim/internal/systems/kubeadm"
)

// simulatesKubeadm reports whether the hosts are kubeadm's, on the embedded backend.
func (p *platform) simulatesKubeadm() bool { return p.simulated != nil && !p.BOSH }

// addControlPlaneHosts comes before any system starts, since etcd and the components start from these hosts' files.
func (p *platform) addControlPlaneHosts() (members []etcd.Host) {
	for _, name := range p.simulated.ControlPlaneNodes() {
		host := p.fleet.Add(name, format.RoleMaster, p.simulated.Address(name))
		p.controlPlaneHosts = append(p.controlPlaneHosts, host)
		members = append(members, etcd.Host{Name: name, Hostname: name, IP: host.IP, Files: host.Files})
	}
	return members
}

// staticFiles are what each static pod reads as it starts, or the beginnings of those files' names.
// The manifests are left out, since writing one restarts its pod at once.
var staticFiles = map[string][]string{
	kubeadm.Etcd: {etcd.PKIDir + "/ca.", etcd.PKIDir + "/server.", etcd.PKIDir + "/peer."},
	self.KubeAPIServer: {
		native.PKIDir + "apiserver", native.PKIDir + "front-proxy-", native.PKIDir + "ca.", native.PKIDir + "sa.", etcd.PKIDir + "/ca.",
	},
	self.ControllerManager: {native.ConfigDir + "controller-manager.conf", native.PKIDir + "ca.crt", native.PKIDir + "sa.key"},
	self.Scheduler:         {native.ConfigDir + "scheduler.conf"},
}

// startStaticPods has the kubelets take over the processes that are running, and read their manifests from now on.
func (p *platform) startStaticPods(ctx context.Context) error {
	var kubelets errgroup.Group
	watch := func(host *hosts.Host, natives native.Finder) {
		kubelet := p.simulated.Node(host.Name)
		_ = host.Files.Mkdir(node.ManifestDir) // Nothing is in the way yet.
		host.Files.Watch(func(name string) {
			if fixture.Within(name, node.ManifestDir) {
				kubelet.ReadManifests()
			}
		})
		kubelets.Go(func() error { return kubelet.RunStaticPods(ctx, host.Disk, natives) })
	}
	for i, host := range p.controlPlaneHosts {
		natives, err := p.installStaticPods(i)
		if err != nil {
			return fmt.Errorf("install the static pods of %s: %w", host.Name, err)
		}
		host.Command("/usr/bin/kubeadm", p.credentials.Command(p.credentials.Nodes[i]))
		host.Doubt = func(port string) string {
			// The one API server has all the members, whereas this host's would have only its own.
			if port == strconv.Itoa(p.apiServerPort()) && len(p.controlPlaneHosts) > 1 && p.etcd.Members[i].Ready() != nil {
				return "the failure of an API server whose own etcd member is down"
			}
			return ""
		}
		watch(host, natives)
	}
	for _, name := range p.access.Workers {
		host, _ := p.fleet.Find(name)
		watch(host, func(*corev1.Container) *native.Program { return nil })
	}
	return kubelets.Wait()
}

// installStaticPods writes the manifests of the control-plane node with this index, and returns what their containers run.
func (p *platform) installStaticPods(index int) (native.Finder, error) {
	host, member := p.controlPlaneHosts[index], p.etcd.Members[index]
	pods := []kubeadm.StaticPod{{Name: kubeadm.Etcd, Version: version.Version + "-0", IP: host.IP, Flags: member.Flags()}}
	natives := map[string]*native.Program{kubeadm.Etcd: p.nativeEtcd(host, member)}
	for _, name := range embedded.Components {
		pods = append(pods, kubeadm.StaticPod{Name: name, Version: p.simulated.Version(), IP: host.IP, Flags: p.simulated.Flags(name, host.IP)})
		natives[name] = &native.Program{
			Run: func(ctx context.Context, process native.Process) error {
				return p.startReplica(index, name, process)(ctx)
			},
		}
	}
	manifests := kubeadm.Files{}
	for _, pod := range pods {
		manifest, err := pod.Manifest()
		if err != nil {
			return nil, err
		}
		manifests[kubeadm.ManifestPath(pod.Name)] = manifest
		p.superviseStaticPod(index, pod.Name)
	}
	return func(container *corev1.Container) *native.Program {
		at := slices.IndexFunc(pods, func(pod kubeadm.StaticPod) bool {
			return len(container.Command) > 0 && path.Base(container.Command[0]) == pod.Name
		})
		if at < 0 {
			return nil
		}
		if container.Image != pods[at].Image() {
			p.record.NotModelled("the image " + container.Image + " is not modelled: " + pods[at].Image() + " runs in its place")
		}
		return natives[pods[at].Name]
	}, manifests.Write(host.Files)
}

// superviseStaticPod lets ps, the judge and the faults treat a static pod as one of its host's services.
func (p *platform) superviseStaticPod(index int, name string) {
	kubelet, member := p.simulated.Node(p.controlPlaneHosts[index].Name), p.etcd.Members[index]
	service := p.component(index, name)
	service.Files = staticFiles[name]
	if name == kubeadm.Etcd {
		service.Alive = member.Running
	}
	service.Stop = func(context.Context) error {
		kubelet.StopStaticPod(name)
		return nil
	}
	service.Start = func(ctx context.Context) error {
		kubelet.ReadManifests()
		err := poll.Within(ctx, 2*node.LongestBackOff, func(ctx context.Context) error {
			if !service.Alive() {
				return errors.New("its container does not run: " + lastWords(ctx, kubelet, name))
			}
			return nil
		})
		if err == nil && name == kubeadm.Etcd {
			member.AwaitQuorum(ctx)
		}
		return err
	}
}

// lastWords is the last line of the newest container that has this name.
func lastWords(ctx context.Context, kubelet *node.Node, name string) string {
	var line strings.Builder
	containers := kubelet.Containers()
	if at := slices.IndexFunc(containers, func(c backend.Container) bool { return c.Name == name }); at >= 0 {
		_ = kubelet.ContainerLog(ctx, containers[at].ID, 1, false, &line) // It may have just gone.
	}
	return strings.TrimSpace(line.String())
}

func (p *platform) nativeEtcd(host *hosts.Host, member *etcd.Member) *native.Program {
	const metricsPort = 2381
	return &native.Program{
		Ready: member.Ready,
		Run: func(ctx context.Context, process native.Process) error {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return fmt.Errorf("listen for metrics: %w", err)
			}
			server := &http.Server{Handler: member.MetricsHandler(), ReadHeaderTimeout: time.Minute}
			defer server.Close()
			go server.Serve(l) //nolint:errcheck // It serves until it is closed.
			host.Serves(metricsPort, l.Addr().String())
			host.Service(kubeadm.Etcd).Respawned()
			return member.Run(ctx, process)
		},
		Commands: func(name string) shell.Command {
			switch name {
			case "etcdctl":
				return func(ctx context.Context, c *shell.Call) error { return member.Etcdctl(ctx, c, p.hostEtcd, false) }
			case "etcdutl":
				return member.Etcdutl
			}
			return nil
		},
	}
}

// moveManifestAway stops a static pod for good, as an operator does.
func moveManifestAway(host *hosts.Host, component string) error {
	manifest := kubeadm.ManifestPath(component)
	if err := shell.Copy(host.Files, manifest, host.Files, native.ConfigDir+path.Base(manifest)); err != nil {
		return err
	}
	return host.Files.Remove(manifest)
}
