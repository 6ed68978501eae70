package kind

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"sigs.k8s.io/kind/pkg/cluster/nodeutils"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// findSiteImages fails on a missing image before the minute that the nodes take to start.
func (c *Cluster) findSiteImages(ctx context.Context) error {
	for _, image := range c.Local.Load {
		var err error
		if filepath.IsAbs(image) {
			_, err = os.Stat(image)
		} else {
			_, err = c.engine.Run(ctx, "image", "inspect", "--", image)
		}
		if err != nil {
			return fmt.Errorf("find the image %s, which is to be loaded into the nodes: %w", image, err)
		}
	}
	return nil
}

func (c *Cluster) loadSiteImages(ctx context.Context) error {
	for _, image := range c.Local.Load {
		if err := c.load(ctx, image); err != nil {
			return fmt.Errorf("load the image %s into the nodes: %w", image, err)
		}
	}
	return nil
}

// load takes the path of an archive, or the name of an image in the engine.
func (c *Cluster) load(ctx context.Context, image string) error {
	if filepath.IsAbs(image) {
		return c.onEachNode(func(_ int, n *node) error { return importArchive(n, image) })
	}
	archive := filepath.Join(c.Dir, "private", "image.tar")
	defer os.Remove(archive)
	if err := c.save(ctx, image, archive); err != nil {
		return err
	}
	return c.onEachNode(func(_ int, n *node) error {
		if err := importArchive(n, archive); err != nil {
			return err
		}
		if c.engine != engine.Podman || strings.HasPrefix(image, "localhost/") {
			return nil
		}
		// Podman calls an image that was built as shop:1 localhost/shop:1, and a kubelet looks for docker.io/library/shop:1.
		local := engine.Qualify("localhost/" + image)
		ctr := "ctr --namespace k8s.io images "
		_, err := shell(n, fmt.Sprintf("if %[1]slist --quiet | grep -qxF %[2]s; then %[1]stag --force %[2]s %[3]s; fi",
			ctr, text.Word(local), text.Word(engine.Qualify(image))))
		return err
	})
}

// save asks Docker for the nodes' platform only. Its containerd store would list others that it has not pulled, and the nodes
// refuse such an archive: https://github.com/kubernetes-sigs/kind/issues/3795
func (c *Cluster) save(ctx context.Context, image, archive string) error {
	args := []string{"--output", archive, "--", image}
	if c.engine == engine.Docker {
		// This fails before Docker 28, and for an image that was built for another platform.
		if _, err := c.engine.Run(ctx, append([]string{"save", "--platform", "linux/" + runtime.GOARCH}, args...)...); err == nil {
			return nil
		}
	}
	_, err := c.engine.Run(ctx, append([]string{"save"}, args...)...)
	return err
}

func importArchive(n *node, path string) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return nodeutils.LoadImageArchive(n.container, archive)
}
