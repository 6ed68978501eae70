package etcd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// This file has a member as kubeadm's static pod.

// The folders that the pod mounts from its host.
const (
	DataDir = "/var/lib/etcd"
	PKIDir  = "/etc/kubernetes/pki/etcd"
)

// pod is what a member keeps of its containers.
type pod struct {
	// container is held by the one that runs the member.
	container sync.Mutex

	mu sync.Mutex
	// latest is what the member was last told to run.
	latest command
	// mounted has the host's files of which the member reads real copies.
	mounted map[string]bool
	// attached has the data directories outside the member's disk.
	attached map[string]bool
}

// Flags are those of the member's manifest. As after kubeadm join, each member lists those that came before it.
func (m *Member) Flags() []string {
	flags := []string{
		"--advertise-client-urls=https://" + m.siteAddress(ClientPort),
		"--cert-file=" + PKIDir + "/server.crt",
		"--client-cert-auth=true",
		"--data-dir=" + DataDir,
		"--feature-gates=InitialCorruptCheck=true",
		"--initial-advertise-peer-urls=https://" + m.siteAddress(peerPort),
		"--initial-cluster=" + initialCluster(m.cluster.Members[:m.index+1]),
	}
	if m.index > 0 {
		flags = append(flags, "--initial-cluster-state=existing")
	}
	flags = append(flags,
		"--key-file="+PKIDir+"/server.key",
		"--listen-client-urls=https://127.0.0.1:2379,https://"+m.siteAddress(ClientPort),
		"--listen-metrics-urls=http://127.0.0.1:2381",
		"--listen-peer-urls=https://"+m.siteAddress(peerPort),
		"--name="+m.Name,
		"--peer-cert-file="+PKIDir+"/peer.crt",
		"--peer-client-cert-auth=true",
		"--peer-key-file="+PKIDir+"/peer.key",
		"--peer-trusted-ca-file="+PKIDir+"/ca.crt")
	if m.config.Quota > 0 {
		flags = append(flags, fmt.Sprint("--quota-backend-bytes=", m.config.Quota))
	}
	return append(flags, "--snapshot-count=10000", "--trusted-ca-file="+PKIDir+"/ca.crt", "--watch-progress-notify-interval=5s")
}

// installPod has the members start together, before there is a kubelet. Its first container then takes the member over.
func (m *Member) installPod() error {
	m.pod.mounted, m.pod.attached = map[string]bool{}, map[string]bool{}
	m.Files.AttachPrefix(DataDir, shell.Disk(m.Disk()))
	m.Files.Watch(m.refresh)
	m.log.rename(m, m.containerDir(), "")
	m.pod.latest = m.podCommand(native.Process{
		Args:     append(m.Flags(), "--initial-cluster="+initialCluster(m.cluster.Members), "--initial-cluster-state=new"),
		HostPath: func(name string) (string, bool) { return name, true },
	})
	return nil
}

// containerDir stands for the container's own files, which last only as long as it does.
func (m *Member) containerDir() string { return filepath.Join(m.dir, "container") }

func (m *Member) podCommand(process native.Process) command {
	return command{
		args: process.Args, env: process.Env,
		file: func(name string) string {
			onHost, mounted := process.HostPath(name)
			if !mounted {
				return filepath.Join(m.containerDir(), path.Clean("/"+name))
			}
			m.pod.mu.Lock()
			m.pod.mounted[onHost] = !strings.HasPrefix(onHost, DataDir)
			m.pod.mu.Unlock()
			m.refresh(onHost)
			return m.onHost(onHost)
		},
		dataDir: func(name string) (string, error) {
			onHost, mounted := process.HostPath(name)
			if !mounted {
				return filepath.Join(m.containerDir(), path.Clean("/"+name)), os.RemoveAll(m.containerDir())
			}
			if err := m.makeReal(onHost); err != nil {
				return "", err
			}
			// The kubelet makes a missing one, even for an etcd that then fails.
			return m.onHost(onHost), os.MkdirAll(m.onHost(onHost), 0o700)
		},
	}
}

// refresh brings the real copy of a host's file up to date, since etcd reads its certificate at each handshake.
func (m *Member) refresh(name string) {
	m.pod.mu.Lock()
	defer m.pod.mu.Unlock()
	if !m.pod.mounted[name] {
		return
	}
	// etcd itself reports a file that is not there.
	real := shell.Disk(m.onHost("/"))
	if shell.Copy(m.Files, name, real, name) != nil {
		_ = real.Remove(name)
	}
}

// makeReal moves a data directory that is not on the member's disk out of the host's memory.
func (m *Member) makeReal(dir string) error {
	m.pod.mu.Lock()
	isReal := strings.HasPrefix(dir, DataDir) || m.pod.attached[dir]
	m.pod.mu.Unlock()
	if isReal {
		return nil
	}
	entries, _ := m.Files.ReadDir(dir) // The kubelet makes a missing one.
	if len(entries) > 1 || len(entries) == 1 && entries[0].Name() != "member" {
		return m.cluster.refuse("an etcd data directory that holds other files is not modelled, unless its name begins with " + DataDir)
	}
	err := errors.Join(m.Files.Mkdir(dir), shell.Copy(m.Files, dir, shell.Disk(m.onHost("/")), dir), shell.RemoveAll(m.Files, dir))
	if err != nil {
		return fmt.Errorf("move %s to a real disk: %w", dir, err)
	}
	m.Files.Attach(dir, shell.Disk(m.onHost(dir)))
	m.pod.mu.Lock()
	defer m.pod.mu.Unlock()
	m.pod.attached[dir] = true
	return nil
}

func (m *Member) writeServingPair() error {
	return errors.Join(m.Files.WriteFile(PKIDir+"/server.crt", m.deployed.Cert), m.Files.WriteFile(PKIDir+"/server.key", m.deployed.Key))
}

// replaceMountedFolder leaves a running container with the mount of a folder that has been deleted.
func (m *Member) replaceMountedFolder() error {
	for _, name := range []string{PKIDir + "/server.crt", PKIDir + "/server.key"} {
		m.pod.mu.Lock()
		delete(m.pod.mounted, name)
		m.pod.mu.Unlock()
		if err := os.Remove(m.onHost(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return m.writeServingPair()
}

// Run is the member as the process of a container. It takes over a member that the platform has started.
func (m *Member) Run(ctx context.Context, process native.Process) error {
	m.pod.container.Lock()
	defer m.pod.container.Unlock()
	m.cluster.gate.Lock()
	defer m.log.attach(process.Log)()
	m.pod.mu.Lock()
	m.pod.latest = m.podCommand(process)
	m.pod.mu.Unlock()
	err := ctx.Err()
	if err == nil {
		err = m.Start()
	}
	e := m.server.Load()
	m.cluster.gate.Unlock()
	if err != nil || e == nil {
		return shell.Exit(1) // Its log says why.
	}
	select {
	case <-ctx.Done():
	case <-e.Server.StopNotify():
	}
	m.stop(e)
	return nil
}

// Ready fails as /readyz does for a member that has no quorum, or is a learner.
func (m *Member) Ready() error {
	if e := m.server.Load(); e != nil && e.Server.Lead() != 0 && !e.Server.IsLearner() {
		select {
		case <-e.Server.ReadyNotify():
			return nil
		default:
		}
	}
	return errors.New("HTTP probe failed with statuscode: 503")
}

// command is what the member would run if it started now.
func (m *Member) command() (command, error) {
	if !m.isPod() {
		return m.jobCommand()
	}
	m.pod.mu.Lock()
	defer m.pod.mu.Unlock()
	return m.pod.latest, nil
}

func initialCluster(members []*Member) string {
	var peers []string
	for _, peer := range members {
		peers = append(peers, peer.Name+"=https://"+peer.siteAddress(peerPort))
	}
	return strings.Join(peers, ",")
}
