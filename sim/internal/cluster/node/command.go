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
func (l *life) runCommand(ctx context.Context, rule wire.ImageRule) int {
	status, err := l.tryCommand(ctx, rule)
	if errors.Is(err, command.ErrUnavailable) {
		l.pod.node.NotModelled("the image " + l.spec.Image + " is not modelled here: " + command.ErrUnavailable.Error())
	}
	l.startErr = err
	return status
}

func (l *life) tryCommand(ctx context.Context, rule wire.ImageRule) (status int, err error) {
	// The path is relative to the run's folder, to keep the sockets' paths short.
	dir, err := os.MkdirTemp("private", "pod-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	spec, err := l.commandSpec(rule, dir)
	if err != nil {
		return 0, err
	}
	if err := l.copyMounts(spec.Mounts); err != nil {
		return 0, fmt.Errorf("copy the mounted files: %w", err)
	}
	dialAPIServer := func() (net.Conn, error) {
		return l.shell.Dial(l.alive, "tcp", net.JoinHostPort(network.APIServerIP, "443"))
	}
	process, err := command.Start(l.alive, dir, spec, l.log, dialAPIServer)
	if err != nil {
		return 0, err
	}
	defer l.pod.node.Network.Gateway(l.pod.where(), process.Dial)()
	defer context.AfterFunc(ctx, process.Terminate)()

	var projected []command.Mount
	for _, m := range spec.Mounts {
		if l.isProjected(m.Target) {
			projected = append(projected, m)
		}
	}
	refreshing, stop := context.WithCancel(ctx)
	var refresher sync.WaitGroup
	refresher.Go(func() {
		for poll.Pause(refreshing, VolumeRefresh) {
			_ = l.copyMounts(projected) // After a failure the old files stay, as on a real node.
		}
	})
	defer refresher.Wait()
	defer stop()
	return process.Wait(), nil
}

// commandSpec puts the site's command in the place of the first word of the container's, or of the image's entry point.
func (l *life) commandSpec(rule wire.ImageRule, dir string) (command.Spec, error) {
	program := rule.Command[0]
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(rule.Dir, program)
	}
	program, err := exec.LookPath(program)
	if err != nil {
		return command.Spec{}, err
	}
	fromPod := slices.Concat(l.spec.Command[min(1, len(l.spec.Command)):], l.spec.Args)
	spec := command.Spec{
		Path: program, Dir: cmp.Or(rule.Dir, "/"), Args: slices.Concat(rule.Command[1:], expandAll(fromPod, l.shell.Env)),
		Env: slices.Concat(l.shell.Env, command.Environment()), Hostname: l.shell.Hostname, IP: l.pod.where().IP,
	}
	for i, mount := range l.spec.VolumeMounts {
		target := path.Clean("/" + mount.MountPath)
		if strings.HasPrefix(spec.Path, target+"/") || strings.HasPrefix(spec.Dir+"/", target+"/") {
			l.pod.node.NotModelled("the mount at " + target + " is not modelled for " + l.spec.Image +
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

func (l *life) isProjected(target string) bool {
	return slices.ContainsFunc(l.spec.VolumeMounts, func(mount corev1.VolumeMount) bool {
		v := l.pod.volumes[mount.Name]
		return path.Clean("/"+mount.MountPath) == target && v != nil && v.projection != nil
	})
}

// copyMounts replaces only the files that differ, each at one stroke, since the program may be watching them.
func (l *life) copyMounts(mounts []command.Mount) error {
	for _, m := range mounts {
		err := shell.Walk(l.shell.Files, m.Target, func(name string, info fs.FileInfo) error {
			copied := m.Source + name[len(m.Target):]
			if info.IsDir() {
				return os.MkdirAll(copied, 0o755)
			}
			data, err := l.shell.Files.ReadFile(name)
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
