package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/command"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// runCommand runs the program of this machine that a site file names for the container's image.
func (inst *instance) runCommand(ctx context.Context, rule wire.ImageRule) int {
	status, err := inst.tryCommand(ctx, rule)
	if errors.Is(err, command.ErrUnavailable) {
		inst.pod.node.NotModelled("the image " + inst.spec.Image + " is not modelled here: " + command.ErrUnavailable.Error())
	}
	inst.startErr = err
	return status
}

func (inst *instance) tryCommand(ctx context.Context, rule wire.ImageRule) (status int, err error) {
	// The path is relative to the run's folder, to keep the sockets' paths short.
	dir, err := os.MkdirTemp("private", "pod-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	spec, err := inst.commandSpec(rule, dir)
	if err != nil {
		return 0, err
	}
	if err := inst.copyMounts(spec.Mounts); err != nil {
		return 0, fmt.Errorf("copy the mounted files: %w", err)
	}
	dialAPIServer := func() (net.Conn, error) {
		return inst.shell.Dial(inst.alive, "tcp", net.JoinHostPort(network.APIServerIP, "443"))
	}
	process, err := command.Start(inst.alive, dir, spec, inst.log, dialAPIServer)
	if err != nil {
		return 0, err
	}
	defer inst.pod.node.Network.Gateway(inst.pod.where(), process.Dial)()
	defer context.AfterFunc(ctx, process.Terminate)()

	var projected []command.Mount
	for _, m := range spec.Mounts {
		if inst.isProjected(m.Target) {
			projected = append(projected, m)
		}
	}
	refreshing, stop := context.WithCancel(ctx)
	var refresher sync.WaitGroup
	refresher.Go(func() {
		for poll.Pause(refreshing, VolumeRefresh) {
			_ = inst.copyMounts(projected) // After a failure the old files stay, as on a real node.
		}
	})
	defer refresher.Wait()
	defer stop()
	return process.Wait(), nil
}

// commandSpec puts the site's command in the place of the first word of the container's, or of the image's entry point.
func (inst *instance) commandSpec(rule wire.ImageRule, dir string) (command.Spec, error) {
	program := rule.Command[0]
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(rule.Dir, program)
	}
	program, err := exec.LookPath(program)
	if err != nil {
		return command.Spec{}, err
	}
	fromPod := slices.Concat(inst.spec.Command[min(1, len(inst.spec.Command)):], inst.spec.Args)
	spec := command.Spec{
		Path: program, Dir: cmp.Or(rule.Dir, "/"), Args: slices.Concat(rule.Command[1:], expandAll(fromPod, inst.shell.Env)),
		Env: slices.Concat(inst.shell.Env, command.Environment()), Hostname: inst.shell.Hostname, IP: inst.pod.where().IP,
	}
	for i, mount := range inst.spec.VolumeMounts {
		target := path.Clean("/" + mount.MountPath)
		if strings.HasPrefix(spec.Path, target+"/") || strings.HasPrefix(spec.Dir+"/", target+"/") {
			inst.pod.node.NotModelled("the mount at " + target + " is not modelled for " + inst.spec.Image +
				": it would hide the command's own folder")
			continue
		}
		source, err := filepath.Abs(filepath.Join(dir, strconv.Itoa(i)))
		if err != nil {
			return spec, err
		}
		spec.Mounts = append(spec.Mounts, command.Mount{Source: source, Target: target})
	}
	return spec, nil
}

func (inst *instance) isProjected(target string) bool {
	return slices.ContainsFunc(inst.spec.VolumeMounts, func(mount corev1.VolumeMount) bool {
		v := inst.pod.volumes[mount.Name]
		return path.Clean("/"+mount.MountPath) == target && v != nil && v.projection != nil
	})
}

// copyMounts replaces only the files that differ, each at one stroke, since the program may be watching them.
func (inst *instance) copyMounts(mounts []command.Mount) error {
	for _, m := range mounts {
		err := shell.Walk(inst.shell.Files, m.Target, func(name string, info fs.FileInfo) error {
			copied := m.Source + name[len(m.Target):]
			if info.IsDir() {
				return os.MkdirAll(copied, 0o755)
			}
			data, err := inst.shell.Files.ReadFile(name)
			if err != nil {
				return err
			}
			old, err := os.ReadFile(copied)
			if err == nil && bytes.Equal(old, data) {
				return nil
			}
			return renameio.WriteFile(copied, data, info.Mode().Perm(), renameio.WithTempDir(filepath.Dir(m.Source)))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
