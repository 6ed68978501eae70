package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/machine"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// shutdownLimit is how long a platform may take to clean up after itself.
const shutdownLimit = 2 * time.Minute

// boot starts the platform process in a new folder. If the Platform is not nil, it must be stopped.
func boot(ctx context.Context, spec wire.Spec) (*Platform, error) {
	p, err := spawn(spec)
	if err != nil {
		return nil, err
	}
	if err := p.rpc.CheckVersion(ctx); err != nil {
		return p, err
	}
	p.access, err = wire.Boot.Call(ctx, p.rpc, spec)
	if err != nil {
		return p, err
	}
	p.ControlPlane, p.Workers = p.access.ControlPlane, p.access.Workers
	p.VCenter = VCenter{PodLogin: p.access.PodVCenter, CSILogin: p.access.CSILogin, rpc: p.rpc}
	p.Etcd = Etcd{Login: *p.access.Harness.Etcd, rpc: p.rpc}
	if err := p.connect(); err != nil {
		return p, fmt.Errorf("connect to the API server: %w", err)
	}
	if err := p.readVersion(); err != nil {
		return p, fmt.Errorf("read the API server's version: %w", err)
	}
	return p, nil
}

// connect logs in with the judge's own certificate, which no remediation can find on disk.
func (p *Platform) connect() (err error) {
	p.kubeconfig, err = clientcmd.LoadFromFile(p.access.Harness.Kubernetes.Kubeconfig)
	if err != nil {
		return err
	}
	for name := range p.kubeconfig.AuthInfos {
		p.kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificateData: p.access.JudgeCert, ClientKeyData: p.access.JudgeKey}
	}
	config, err := kube.ConfigOf(p.kubeconfig)
	if err != nil {
		return err
	}
	if err := p.followRequests(config); err != nil {
		return err
	}
	p.Kube, err = kube.Client(config)
	if err != nil {
		return err
	}
	p.Mirror = kube.NewMirror(p.Kube)
	p.clientset, err = kubernetes.NewForConfig(config)
	return err
}

func spawn(spec wire.Spec) (p *Platform, err error) {
	binary, err := self.Binary()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(spec.Logs, "platform.log"))
	if err != nil {
		return nil, fmt.Errorf("create the platform's log: %w", err)
	}
	defer log.Close()
	replies, childReplies, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("open a pipe for the platform's replies: %w", err)
	}
	defer childReplies.Close()
	dir, lock, err := rundir.Create()
	defer func() {
		if err != nil {
			replies.Close()
			lock.Close()
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	if err != nil {
		return nil, fmt.Errorf("make the run's folder: %w", err)
	}
	cmd := exec.Command(binary, self.Platform)
	// It inherits nothing, so no proxy, kubeconfig or ETCD_ variable of the caller's can steer it.
	cmd.Dir, cmd.Env = dir, []string{rundir.Variable + "=" + dir, "TMPDIR=" + dir, "HOME=" + dir}
	// A capture makes the heaps several times as large, and the usual room for garbage would grow with them.
	if len(spec.Local.Nodes) > 0 {
		cmd.Env = append(cmd.Env, "GOGC=50")
	}
	if spec.Engine != "" {
		cmd.Env = append(cmd.Env, engine.Environment()...)
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{childReplies, lock}
	// In a group of its own, it leaves Ctrl-C to the judge.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, fmt.Errorf("open a pipe for requests to the platform: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the platform: %w", err)
	}
	gone := make(chan struct{})
	var exited error
	go func() {
		exited = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		close(gone)
	}()
	p = &Platform{rpc: wire.NewClient(replies, requests), records: record.NewReader(dir, filepath.Base(binary)), dir: dir, gone: gone}
	p.stop = func() error {
		defer replies.Close()
		defer lock.Close()
		p.rpc.Close()
		defer time.AfterFunc(shutdownLimit, func() { _ = cmd.Process.Kill() }).Stop()
		<-gone
		if exited != nil && spec.Engine != "" {
			return errors.Join(errors.New("the kind cluster may be left: see platform.log, and run relapse clean"), os.RemoveAll(dir))
		}
		return os.RemoveAll(dir)
	}
	return p, nil
}

// checkRoom fails on a full disk, where the API server drops audit records in silence, and harm could go unseen.
func checkRoom(logs string) error {
	return cmp.Or(machine.CheckRoom(os.TempDir()), machine.CheckRoom(logs))
}

// explainCrash explains the platform's end with the last lines of its log.
func explainCrash(logs string) error {
	if err := checkRoom(logs); err != nil {
		return err
	}
	log, _ := os.ReadFile(filepath.Join(logs, "platform.log"))
	for line := range strings.Lines(string(log)) {
		if strings.HasPrefix(line, "fatal") || strings.HasPrefix(line, "panic") {
			return fmt.Errorf("%w: %s", wire.ErrGone, strings.TrimSpace(line))
		}
	}
	return wire.ErrGone
}
