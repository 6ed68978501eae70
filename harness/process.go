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
	if p.access, err = wire.Boot.Call(ctx, p.rpc, spec); err != nil {
		return p, err
	}
	p.ControlPlane, p.Workers = p.access.ControlPlane, p.access.Workers
	p.VCenter, p.Etcd = VCenter{p.access.PodVCenter, p.access.CSILogin, p.rpc}, Etcd{*p.access.Harness.Etcd, p.rpc}
	config, err := kube.Config(p.access.Harness.Kubernetes.Kubeconfig)
	if err != nil {
		return p, err
	}
	p.Kube, err = kube.Client(config)
	return p, err
}

func spawn(spec wire.Spec) (p *Platform, err error) {
	binary, err := self.Binary()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(spec.Logs, "platform.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	replies, childReplies, err := os.Pipe()
	if err != nil {
		return nil, err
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
		return nil, err
	}
	cmd := exec.Command(binary, self.Platform)
	// It inherits nothing, so no proxy, kubeconfig or ETCD_ variable of the caller's can steer it.
	cmd.Dir, cmd.Env = dir, []string{rundir.Variable + "=" + dir, "TMPDIR=" + dir, "HOME=" + dir}
	if spec.Engine != "" {
		cmd.Env = append(cmd.Env, engine.Environment()...)
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{childReplies, lock}
	// In a group of its own, it leaves Ctrl-C to the judge.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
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
	p = &Platform{rpc: wire.NewClient(replies, requests), records: record.NewReader(dir), dir: dir, gone: gone}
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

// room fails on a full disk, where the API server drops audit records in silence, and harm could go unseen.
func (r *run) room() error {
	return cmp.Or(machine.CheckRoom(os.TempDir()), machine.CheckRoom(r.Logs))
}

// crash explains the platform's end with its last words.
func (r *run) crash() error {
	if err := r.room(); err != nil {
		return err
	}
	log, _ := os.ReadFile(filepath.Join(r.Logs, "platform.log"))
	for line := range strings.Lines(string(log)) {
		if strings.HasPrefix(line, "fatal") || strings.HasPrefix(line, "panic") {
			return fmt.Errorf("%w: %s", wire.ErrGone, strings.TrimSpace(line))
		}
	}
	return wire.ErrGone
}
