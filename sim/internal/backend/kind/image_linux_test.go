package kind

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"os/exec"
	"path"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	podshell "github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// This machine stands for the node.
func TestTheToolsLayerHasAllThatItsProgramsLoad(t *testing.T) {
	g := NewWithT(t)
	archive, err := exec.Command("sh", "-ec", toolsScript, "sh", "sed", "awk", "nonesuch").Output()
	g.Expect(err).NotTo(HaveOccurred())
	files, baseNames := map[string][]byte{}, []string{}
	entries := tar.NewReader(bytes.NewReader(archive))
	for header, err := entries.Next(); err == nil; header, err = entries.Next() {
		g.Expect(header.Typeflag).To(BeEquivalentTo(tar.TypeReg), header.Name)
		files["/"+header.Name], err = io.ReadAll(entries)
		g.Expect(err).NotTo(HaveOccurred())
		baseNames = append(baseNames, path.Base(header.Name))
	}
	for _, name := range []string{"/usr/bin/sed", "/usr/bin/awk"} {
		program, err := elf.NewFile(bytes.NewReader(files[name]))
		g.Expect(err).NotTo(HaveOccurred(), name)
		libraries, err := program.ImportedLibraries()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(baseNames).To(ContainElements(libraries), name)
		loader, err := program.Section(".interp").Data()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(files[strings.TrimRight(string(loader), "\x00")]).NotTo(BeEmpty(), "the loader of %s", name)
	}
}

func TestAProbeFindsTheBuiltinsThatAreProgramsToo(t *testing.T) {
	g := NewWithT(t)
	layer, err := layerFiles()
	g.Expect(err).NotTo(HaveOccurred())
	var names []string
	entries := tar.NewReader(bytes.NewReader(layer))
	for header, err := entries.Next(); err == nil; header, err = entries.Next() {
		names = append(names, header.Name)
	}
	for _, command := range []string{"test", "[", "echo", "true", "cat"} {
		g.Expect(names).To(ContainElement("bin/" + command))
		g.Expect(podshell.General(command)).NotTo(BeNil(), command)
	}
}
