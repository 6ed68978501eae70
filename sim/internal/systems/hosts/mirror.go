package hosts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// This file keeps the copy of a real node's files.

// mirrorChange notes who has changed a file. An error is left to the next inventory, which copies every file.
func (h *Host) mirrorChange(writer wire.Writer, file realnode.File) {
	h.Real.mirror.Lock()
	defer h.Real.mirror.Unlock()
	if !file.Mode.IsDir() {
		h.Disk.Touch(writer, file.Verb, file.Path)
	}
	if file.Verb == "remove" {
		_ = h.Files.Remove(file.Path)
	} else {
		_ = h.copyIn(file)
	}
}

func (h *Host) copyIn(file realnode.File) (err error) {
	if file.Mode.IsDir() {
		err = h.Files.Mkdir(file.Path)
	} else if copied, missing := h.Files.ReadFile(file.Path); missing != nil || !bytes.Equal(copied, file.Content) {
		err = h.Files.WriteFile(file.Path, file.Content)
	}
	return errors.Join(err, h.Files.Chmod(file.Path, file.Mode))
}

// addRealItems lists a real node's files, units and static pods as those of a simulated host.
func (h *Host) addRealItems(all *wire.Items) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	h.Real.mirror.Lock()
	defer h.Real.mirror.Unlock()
	state, err := h.Real.State(ctx)
	if err != nil {
		return fmt.Errorf("read the state of %s: %w", h.Name, err)
	}
	for _, service := range state.Services {
		h.Service(service.Name)
		status := map[bool]Status{true: Running, false: Stopped}[service.Running]
		fields := map[string]string{"state": string(status), "enabled": strconv.FormatBool(service.Enabled)}
		all.Items = append(all.Items, h.item("jobs", service.Name, fields))
	}
	all.Items = append(all.Items, h.item("files", realnode.Installed+"/", state.Altered))
	files, err := h.copyAll(state.Files)
	if err != nil {
		return fmt.Errorf("copy the files of %s: %w", h.Name, err)
	}
	first := len(all.Items)
	err = h.addFiles(all)
	for _, item := range all.Items[first:] {
		if owner := files[item.Name].Owner; owner != "root" {
			item.Fields[wire.OwnerField] = owner
		}
	}
	return err
}

func (h *Host) copyAll(files []realnode.File) (map[string]realnode.File, error) {
	byPath := map[string]realnode.File{}
	for _, file := range files {
		byPath[file.Path] = file
	}
	var gone []string
	err := shell.Walk(h.Files, "/", func(name string, info fs.FileInfo) error {
		if file, exists := byPath[name]; exists && file.Mode.IsDir() != info.IsDir() || !exists && !info.IsDir() {
			gone = append(gone, name)
		}
		return nil
	})
	for _, name := range gone {
		_ = shell.RemoveAll(h.Files, name) // It may have gone with its folder.
	}
	for _, file := range files {
		err = errors.Join(err, h.copyIn(file))
	}
	return byPath, err
}

// Processes lists the real node's processes whose files may have changed since they started.
func (r *Real) Processes(ctx context.Context, host string) (processes []wire.HostProcess, _ error) {
	state, err := r.State(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the state of %s: %w", host, err)
	}
	for _, service := range state.Services {
		if service.Outdated != nil {
			processes = append(processes, wire.HostProcess{Host: host, Name: service.Name, Files: service.Outdated, Outdated: true})
		}
	}
	return processes, nil
}
