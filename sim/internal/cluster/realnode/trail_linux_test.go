package realnode

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheTrailReportsWhatHasReallyChanged(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	var changes []string
	trail := trail{files: &files{}, report: func(f File) { changes = append(changes, f.Verb+" "+strings.TrimPrefix(f.Path, dir)) }}
	folder, away := filepath.Join(dir, "pki"), filepath.Join(dir, "old")
	key, temporary := filepath.Join(folder, "key"), filepath.Join(folder, "new")
	g.Expect(os.Mkdir(folder, 0o700)).To(Succeed())
	g.Expect(os.WriteFile(key, []byte("a"), 0o600)).To(Succeed())
	rename := func(from, to string) {
		trail.expect(os.Getpid(), from, to)
		g.Expect(os.Rename(from, to)).To(Succeed())
	}
	settled := func() (seen []string) {
		trail.settle()
		seen, changes = changes, nil
		return seen
	}

	trail.expect(os.Getpid(), key)
	g.Expect(settled()).To(BeEmpty(), "a call that failed")

	rename(folder, away)
	rename(away, folder)
	g.Expect(settled()).To(Equal([]string{"remove /pki/key", "write /pki/key"}), "a folder that is moved away and back")

	trail.expect(os.Getpid(), temporary)
	g.Expect(os.WriteFile(temporary, []byte("bb"), 0o600)).To(Succeed())
	rename(temporary, key)
	g.Expect(settled()).To(Equal([]string{"write /pki/key"}), "a file that is replaced")

	g.Expect(os.Chmod(key, 0o644)).To(Succeed())
	g.Expect(settled()).To(Equal([]string{"chmod /pki/key"}))
}

func TestAnInstalledFileIsComparedWithItsOriginal(t *testing.T) {
	g, dir, f := NewWithT(t), t.TempDir(), &files{}
	install := func(name string) string {
		name = filepath.Join(dir, name)
		g.Expect(os.WriteFile(name, []byte("a"), 0o600)).To(Succeed())
		f.keepOriginal(name, dir)
		return name
	}
	removed, changed, restored := install("removed"), install("changed"), install("restored")
	g.Expect(os.Remove(removed)).To(Succeed())
	for _, name := range []string{changed, restored} {
		g.Expect(os.WriteFile(name, []byte("b"), 0o600)).To(Succeed())
		f.keepOriginal(name, dir)
	}
	g.Expect(os.WriteFile(restored, []byte("a"), 0o600)).To(Succeed())
	g.Expect(f.altered()).To(Equal(map[string]string{removed: "removed", changed: "changed"}))
}
