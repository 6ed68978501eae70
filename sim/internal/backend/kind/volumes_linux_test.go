package kind

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func TestANodesListingIsRead(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	name := filepath.Join(dir, "an odd  name\n")
	g.Expect(os.WriteFile(name, []byte("abc"), 0o600)).To(Succeed())
	listing, err := exec.Command("sh", "-ec", listFiles, "sh", dir, dir+"/missing").Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(parseListing("node", string(listing), map[string]string{dir: "books"})).To(Equal([]wire.File{
		{Host: "node", Path: name, Content: "sha256:ba7816bf8f01cfea", Mode: "0600", InVolume: true, Volume: "books", Untraced: true},
	}))
	_, err = parseListing("node", "file 644\x00", nil)
	g.Expect(err).To(HaveOccurred())
}
