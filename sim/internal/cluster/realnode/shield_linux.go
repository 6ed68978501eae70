package realnode

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// ownKubeconfig is in a folder of which each session has its own.
const ownKubeconfig = Private + "/kubeconfig"

// shield gives the calling thread its own view of the node, in which the machine's kernel and devices cannot be written to.
func shield(kubeconfig []byte) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	// The volumes of later pods appear here, and nothing that is mounted here reaches the node.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("keep the session's mounts from the node: %w", err)
	}
	if err := protectKernel(); err != nil {
		return fmt.Errorf("protect the kernel's settings: %w", err)
	}
	if err := replaceDevices(); err != nil {
		return fmt.Errorf("hide the machine's devices: %w", err)
	}
	if err := unix.Mount("tmpfs", Private, "tmpfs", 0, "mode=700"); err != nil {
		return fmt.Errorf("hide the run's files: %w", err)
	}
	if kubeconfig == nil {
		return nil
	}
	return os.WriteFile(ownKubeconfig, kubeconfig, 0o600)
}

func remount(path string, flags uintptr) error {
	if err := unix.Mount("", path, "", unix.MS_BIND|unix.MS_REMOUNT|flags, ""); err != nil {
		return fmt.Errorf("remount %s: %w", path, err)
	}
	return nil
}

// cover mounts a path on itself, if this kernel has it.
func cover(path string, flags uintptr) error {
	err := unix.Mount(path, path, "", unix.MS_BIND, "")
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", path, err)
	}
	return remount(path, flags)
}

func protectKernel() error {
	mounts, err := os.ReadFile("/proc/thread-self/mountinfo")
	for line := range strings.Lines(string(mounts)) {
		point := strings.Fields(line)[4]
		if !fixture.Within(point, "/sys") {
			continue
		}
		// These two errors are for a mount that a later one has covered.
		if failure := remount(point, unix.MS_RDONLY); !errors.Is(failure, unix.ENOENT) && !errors.Is(failure, unix.EINVAL) {
			err = errors.Join(err, failure)
		}
	}
	for _, path := range kernelPaths {
		if path != "/sys" {
			err = errors.Join(err, cover(path, unix.MS_RDONLY))
		}
	}
	return errors.Join(err, cover(ownSettings, 0), cover(sharedNetworkSettings, unix.MS_RDONLY))
}

// replaceDevices leaves only the harmless ones. The folder is read-only, so that a write to a disk's name fails and makes no file.
func replaceDevices() error {
	original, err := os.Open("/dev")
	if err != nil {
		return err
	}
	defer original.Close()
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	bring := func(name string) error {
		return unix.Mount(fmt.Sprintf("/proc/thread-self/fd/%d/%s", original.Fd(), name), "/dev/"+name, "", unix.MS_BIND, "")
	}
	for _, name := range deviceFiles {
		err = errors.Join(err, os.WriteFile("/dev/"+name, nil, 0o666), bring(name))
	}
	for _, name := range deviceFolders {
		err = errors.Join(err, os.Mkdir("/dev/"+name, 0o755), bring(name))
	}
	for name, target := range deviceLinks {
		err = errors.Join(err, os.Symlink(target, "/dev/"+name))
	}
	return errors.Join(err, remount("/dev", unix.MS_RDONLY))
}
