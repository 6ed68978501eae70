package disk

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

func TestTouchesSayWhatEachWriterFoundAndLeft(t *testing.T) {
	g, d := NewWithT(t), New("node", shell.NewMemory())
	d.Keep("/data", "books")
	workload, visitor := d.As(wire.Writer{Pod: "db"}), d.As(wire.Writer{Pod: "db", Act: 1})
	g.Expect(shell.WriteFile(workload, "/data/a", []byte("one"))).To(Succeed())
	g.Expect(shell.WriteFile(workload, "/data/a", []byte("two"))).To(Succeed())
	g.Expect(visitor.Remove("/data/a")).To(Succeed())

	files, err := d.Files(nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(files).To(HaveExactElements(And(HaveField("Volume", "books"), HaveField("Content", ""), HaveField("Touches", HaveLen(2)))))
	written, removed := files[0].Touches[0], files[0].Touches[1]
	g.Expect(removed).To(And(HaveField("Verb", "remove"), HaveField("Found", written.Left), HaveField("Left", "")))

	g.Expect(shell.WriteFile(visitor, "/data/a", []byte("two"))).To(Succeed())
	g.Expect(d.Files(nil)).To(HaveExactElements(HaveField("Content", And(Not(BeEmpty()), Equal(written.Left)))))
}

func TestANewMachineKeepsOnlyTheVolumes(t *testing.T) {
	g, files := NewWithT(t), shell.NewMemory()
	d := New("node", files)
	d.Keep("/data", "")
	for _, name := range []string{"/data/a", "/database/b"} {
		g.Expect(files.WriteFile(name, []byte("x"))).To(Succeed())
	}
	d.Reset()
	g.Expect(d.Files(nil)).To(HaveExactElements(HaveField("Path", "/data/a")))
}
