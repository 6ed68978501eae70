package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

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
		inst.pod.node.NotModelled("the image " + inst.spec.Image + " is not modelled here: " + err.Error())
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
	spec := inst.commandSpec(rule)
	if err := inst.copyMounts(dir, spec.Mounts); err != nil {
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
			_ = inst.copyMounts(dir, projected) // After a failure the old files stay, as on a real node.
		}
	})
	defer refresher.Wait()
	defer stop()
	return process.Wait(), nil
}

// commandSpec puts the site's command in the place of the first word of the container's, or of the image's entry point.
func (inst *instance) commandSpec(rule wire.ImageRule) command.Spec {
	fromPod := slices.Concat(inst.spec.Command[min(1, len(inst.spec.Command)):], inst.spec.Args)
	spec := command.Spec{
		Path: rule.Command[0], Named: rule.Command, Dir: rule.Dir,
		Args: slices.Concat(rule.Command[1:], expandAll(fromPod, inst.shell.Env)),
		Env:  slices.Concat(inst.shell.Env, rule.Env, command.Environment()), Hostname: inst.shell.Hostname, IP: inst.pod.where().IP,
	}
	for i, mount := range inst.spec.VolumeMounts {
		target := path.Clean("/" + mount.MountPath)
		if strings.HasPrefix(spec.Path, target+"/") || strings.HasPrefix(spec.Dir+"/", target+"/") {
			inst.pod.node.NotModelled("the mount at " + target + " is not modelled for " + inst.spec.Image +
				": it would hide the command's own folder")
			continue
		}
		spec.Mounts = append(spec.Mounts, command.Mount{Source: strconv.Itoa(i), Target: target})
	}
	return spec
}

func (inst *instance) isProjected(target string) bool {
	return slices.ContainsFunc(inst.spec.VolumeMounts, func(mount corev1.VolumeMount) bool {
		v := inst.pod.volumes[mount.Name]
		return path.Clean("/"+mount.MountPath) == target && v != nil && v.projection != nil
	})
}

// copyMounts replaces only the files that differ, each at one stroke, since the program may be watching them.
func (inst *instance) copyMounts(dir string, mounts []command.Mount) error {
	// The program can put a link in a mount, which must not lead the platform to the user's files.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, m := range mounts {
		err := shell.Walk(inst.shell.Files, m.Target, func(name string, info fs.FileInfo) error {
			copied := filepath.Join(m.Source, name[len(m.Target):])
			if info.IsDir() {
				return root.MkdirAll(copied, 0o755)
			}
			data, err := inst.shell.Files.ReadFile(name)
			if err != nil {
				return err
			}
			old, err := root.ReadFile(copied)
			if err == nil && bytes.Equal(old, data) {
				return nil
			}
			const next = "next"
			if err := root.WriteFile(next, data, info.Mode().Perm()); err != nil {
				return err
			}
			return root.Rename(next, copied)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
