package kind

import (
	"archive/tar"
	"bytes"
	"fmt"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	podshell "github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/programs/images"
)

// toolsScript prints an archive of the programs that its arguments name, with the libraries that they load. It follows links,
// so every file is where its user looks for it. A program that the node lacks is left out, and is then not modelled in a pod.
const toolsScript = `cd /
programs=$(for name; do if [ -x "/usr/bin/$name" ]; then echo "/usr/bin/$name"; fi; done)
libraries=$(ldd $programs 2>/dev/null | grep '^[[:space:]]' | grep -o '/[^ ]*' | sort -u)
tar --create --dereference --hard-dereference --ignore-failed-read $programs $libraries /usr/lib/ssl/openssl.cnf`

// fillScript puts the binary in the place of the layer's empty file. containerd would take seconds to hash it and to write it twice.
const fillScript = `cd /var/lib/containerd
for place in io.containerd.snapshotter.*/snapshots/*/fs/relapse io.containerd.snapshotter.*/snapshots/*/relapse; do
	if [ -f "$place" ] && [ ! -s "$place" ]; then cat "$1" >"$place"; filled=yes; fi
done
[ -n "$filled" ] || { echo "the node's containerd keeps its layers in a way that relapse does not know" >&2; exit 1; }`

func loadPrograms(n *node, archive func() ([]byte, error)) error {
	content, err := archive()
	if err != nil {
		return err
	}
	if err := nodeutils.LoadImageArchive(n.container, bytes.NewReader(content)); err != nil {
		return fmt.Errorf("import them on node %s: %w", n, err)
	}
	_, err = shell(n, fillScript, binaryInNode)
	return err
}

// imageArchive has one image for each program. They share their layers, which are not compressed since they go nowhere.
// The first has sed, awk and the shell's other real programs, from a node.
func imageArchive(n *node) ([]byte, error) {
	tools, err := shell(n, toolsScript, podshell.Programs()...)
	if err != nil {
		return nil, fmt.Errorf("take the shell's programs: %w", err)
	}
	files, err := layerFiles()
	if err != nil {
		return nil, fmt.Errorf("pack the programs' layer: %w", err)
	}
	layers := []v1.Layer{static.NewLayer(tools, types.DockerUncompressedLayer), static.NewLayer(files, types.DockerUncompressedLayer)}
	tagged := map[name.Tag]v1.Image{}
	for _, image := range images.All() {
		for _, version := range image.Tags {
			reference := fixture.Registry + image.Name + ":" + version
			tag, err := name.NewTag(reference)
			if err != nil {
				return nil, err
			}
			tagged[tag], err = assemble(reference, layers)
			if err != nil {
				return nil, fmt.Errorf("assemble %s: %w", reference, err)
			}
		}
	}
	var archive bytes.Buffer
	archive.Grow(len(tools) + len(files) + 1<<20)
	err = tarball.MultiWrite(tagged, &archive)
	return archive.Bytes(), err
}

// layerFiles are a place for the binary, and a link to it for the shell and for each of the shell's commands.
func layerFiles() ([]byte, error) {
	headers := []tar.Header{{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}, {Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}}
	commands := append(podshell.Names(), podshell.Programs()...)
	slices.Sort(commands)
	for _, command := range slices.Compact(commands) {
		headers = append(headers, tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + command, Linkname: "/relapse", Mode: 0o777})
	}
	headers = append(headers, tar.Header{Name: "relapse", Mode: 0o755})
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	for _, header := range headers {
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return files.Bytes(), err
}

func assemble(reference string, layers []v1.Layer) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/relapse", self.Pod, reference}, Env: []string{"PATH=/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}
