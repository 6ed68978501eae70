package kind

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Volumes reads the data that pods keep on the nodes.
type Volumes struct {
	Cluster *Cluster
	API     kubernetes.Interface

	mu sync.Mutex
	// folders has each folder that has ever held data, with the name of its PersistentVolume if it has one.
	folders map[string]string
}

// Files lists every file in those folders, on every node.
func (v *Volumes) Files(ctx context.Context) ([]wire.File, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// An incident may have taken the API server away. No pod can then have been given a new folder, so the known ones are enough.
	if err := v.findFolders(ctx); err != nil && v.folders == nil {
		return nil, err
	}
	if len(v.folders) == 0 {
		return nil, nil
	}
	folders := slices.Sorted(maps.Keys(v.folders))
	found := make([][]wire.File, len(v.Cluster.nodes))
	err := v.Cluster.onEachNode(func(i int, n *node) error {
		listing, err := shell(n, listFiles, folders...)
		if err != nil {
			return fmt.Errorf("list the volumes: %w", err)
		}
		found[i], err = parseListing(n.name, string(listing), v.folders)
		return err
	})
	return slices.Concat(found...), err
}

func (v *Volumes) findFolders(ctx context.Context) error {
	patience := 3 * time.Second
	if v.folders == nil {
		patience = time.Minute
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	volumes, err := v.API.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the PersistentVolumes: %w", err)
	}
	pods, err := v.API.CoreV1().Pods(corev1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the pods: %w", err)
	}
	if v.folders == nil {
		v.folders = map[string]string{}
	}
	for _, pod := range pods.Items {
		for _, volume := range pod.Spec.Volumes {
			if volume.HostPath == nil {
				continue
			}
			if folder := path.Clean("/" + volume.HostPath.Path); fixture.HoldsData(folder) && v.folders[folder] == "" {
				v.folders[folder] = ""
			}
		}
	}
	for _, volume := range volumes.Items {
		if folder := fixture.NodePath(&volume); folder != "" && fixture.HoldsData(folder) {
			v.folders[folder] = volume.Name
		}
	}
	return nil
}

// listFiles prints a line for each file, and one with the digest of each that is small enough. A workload may delete a file meanwhile.
const listFiles = `for folder; do
	[ -e "$folder" ] || continue
	find "$folder" -ignore_readdir_race -type f -printf 'file %m %s %T@ %p\0'
	find "$folder" -ignore_readdir_race -type f -size -16M -exec sha256sum --zero {} + || true
done`

func parseListing(node, listing string, folders map[string]string) ([]wire.File, error) {
	byPath := map[string]*wire.File{}
	for line := range strings.FieldsFuncSeq(listing, func(r rune) bool { return r == 0 }) {
		if sum, name, _ := strings.Cut(line, "  "); len(sum) == 64 && !strings.HasPrefix(line, "file ") {
			if file := byPath[name]; file != nil {
				file.Content = "sha256:" + sum[:16]
			}
			continue
		}
		parts := strings.SplitN(line, " ", 5)
		if len(parts) < 5 {
			return nil, fmt.Errorf("read the listing of node %s: %q has too few columns", node, line)
		}
		mode, size, modified, name := parts[1], parts[2], parts[3], parts[4]
		file := &wire.File{
			Host: node, Path: name, InVolume: true, Untraced: true, Mode: fmt.Sprintf("%04s", mode), Content: size + " bytes at " + modified,
		}
		for folder, volume := range folders {
			if volume != "" && fixture.Within(name, folder) {
				file.Volume = volume
			}
		}
		byPath[name] = file
	}
	var files []wire.File
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		files = append(files, *byPath[name])
	}
	return files, nil
}
