package kind

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"sigs.k8s.io/kind/pkg/cluster/nodes"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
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

// nodeTools takes sed, awk and the shell's other real programs from a node, as a layer.
func nodeTools(node nodes.Node) ([]byte, error) {
	var archive, complaints bytes.Buffer
	args := append([]string{"-ec", toolsScript, "sh"}, podshell.Programs()...)
	if err := node.Command("sh", args...).SetStdout(&archive).SetStderr(&complaints).Run(); err != nil {
		return nil, fmt.Errorf("take the shell's programs from node %s: %w: %s", node, err, text.LastLine(complaints.String()))
	}
	return archive.Bytes(), nil
}

// imageArchive has one image for each program. They share their layers, which are not compressed since they go nowhere.
func imageArchive(tools []byte) ([]byte, error) {
	path, err := self.PodBinary()
	if err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	files, err := layerFiles(binary)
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

// layerFiles are the binary, and a link to it for the shell and for each of the shell's commands.
func layerFiles(binary []byte) ([]byte, error) {
	headers := []tar.Header{{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}, {Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}}
	commands := append(podshell.Names(), podshell.Programs()...)
	slices.Sort(commands)
	for _, command := range slices.Compact(commands) {
		headers = append(headers, tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + command, Linkname: "/relapse", Mode: 0o777})
	}
	headers = append(headers, tar.Header{Name: "relapse", Mode: 0o755, Size: int64(len(binary))})
	var files bytes.Buffer
	files.Grow(len(binary) + 1<<20)
	w := tar.NewWriter(&files)
	for _, header := range headers {
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
	}
	if _, err := w.Write(binary); err != nil {
		return nil, err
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
