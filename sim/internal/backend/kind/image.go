package kind

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/programs/images"
)

// imageArchive has one image for each program. They share one layer, this binary, which is not compressed since it goes nowhere.
func imageArchive() ([]byte, error) {
	path, err := self.PodBinary()
	if err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var files, archive bytes.Buffer
	files.Grow(len(binary) + 1<<20)
	archive.Grow(len(binary) + 1<<20)
	w := tar.NewWriter(&files)
	err = w.WriteHeader(&tar.Header{Name: "relapse", Mode: 0o755, Size: int64(len(binary))})
	_, writeErr := w.Write(binary)
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		return nil, err
	}
	layer := static.NewLayer(files.Bytes(), types.DockerUncompressedLayer)
	tagged := map[name.Tag]v1.Image{}
	for _, image := range images.All() {
		for _, version := range image.Tags {
			reference := fixture.Registry + image.Name + ":" + version
			tag, tagErr := name.NewTag(reference)
			base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
				OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
				Config: v1.Config{Entrypoint: []string{"/relapse", self.Pod, reference}},
			})
			if err == nil {
				tagged[tag], err = mutate.AppendLayers(base, layer)
			}
			if err := errors.Join(tagErr, err); err != nil {
				return nil, fmt.Errorf("assemble %s: %w", reference, err)
			}
		}
	}
	err = tarball.MultiWrite(tagged, &archive)
	return archive.Bytes(), err
}
