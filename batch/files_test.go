package batch

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
)

func save(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		NewWithT(t).Expect(os.MkdirAll(filepath.Dir(name), 0o700)).To(Succeed())
		NewWithT(t).Expect(os.WriteFile(name, []byte("x"), 0o600)).To(Succeed())
	}
}

func watching(t *testing.T, exec string, present ...string) *files {
	t.Helper()
	t.Chdir(t.TempDir())
	save(t, present...)
	f, err := watchFiles("out")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(f.close)
	NewWithT(t).Expect(f.add(Job{Options: harness.Options{Exec: exec}}, "relapse.yaml")).To(Succeed())
	return f
}

func TestOnlyTheUsersChangesStartARun(t *testing.T) {
	g, f := NewWithT(t), watching(t, "sh fix.sh", "fix.sh", "roles/a/main.yml", "out/report.json", ".git/index")
	// An editor tries the folder, keeps a copy, and puts a new file in the old one's place.
	save(t, "4913", ".fix.sh.swp", "fix.sh~", "out/report.json", ".git/index", "roles/a/new")
	g.Expect(os.Remove("4913")).To(Succeed())
	g.Expect(os.Rename("roles/a/new", "roles/a/main.yml")).To(Succeed())
	g.Expect(nearby(f.next(t.Context()))).To(Equal([]string{"roles/a/main.yml"}))
}

func TestARunsOwnOutputDoesNotStartItForEver(t *testing.T) {
	g, f := NewWithT(t), watching(t, "./fix.sh >old.log", "fix.sh", "old.log")
	// A change to the script ends each of these runs.
	run := func(written ...string) (changed, dropped []string) {
		save(t, append(written, "fix.sh")...)
		changed, dropped = f.during(t.Context().Done())
		return nearby(changed), nearby(dropped)
	}
	changed, dropped := run("old.log", "new.log")
	g.Expect(changed).To(Equal([]string{"fix.sh", "old.log"}))
	g.Expect(dropped).To(BeEmpty())
	changed, dropped = run("old.log", "new.log")
	g.Expect(changed).To(Equal([]string{"fix.sh"}))
	g.Expect(dropped).To(Equal([]string{"old.log"}))
}

func TestAScriptThatWasTakenForOutputCountsAgainOnceItIsSavedBetweenRuns(t *testing.T) {
	g, f := NewWithT(t), watching(t, "./fix.sh", "fix.sh")
	save(t, "lib.sh", "new.log", "fix.sh")
	changed, _ := f.during(t.Context().Done())
	g.Expect(nearby(changed)).To(Equal([]string{"fix.sh"}))
	save(t, "new.log", "lib.sh")
	g.Expect(nearby(f.next(t.Context()))).To(Equal([]string{"lib.sh"}))
}

func TestAPlatformIsKeptOnlyIfItsOwnFilesAreUnchanged(t *testing.T) {
	t.Chdir(t.TempDir())
	save(t, "fix.py", "lib.py")
	builtIn := Job{Options: harness.Options{Exec: "python3 fix.py lib.py", RBAC: "role.yaml"}}
	withSite := builtIn
	withSite.Site = "site.yaml"
	for _, c := range []struct {
		job     Job
		changed string
		kept    bool
	}{
		{builtIn, "fix.py", true}, {builtIn, "lib.py", true}, {builtIn, "role.yaml", false}, {builtIn, "relapse.yaml", false},
		{withSite, "fix.py", true}, {withSite, "lib.py", false}, {withSite, "site.yaml", false},
	} {
		if got := onlyRemediation([]string{absolute(c.changed)}, c.job, "relapse.yaml"); got != c.kept {
			t.Errorf("with the site %q, a change to %s keeps the platform: got %t", c.job.Site, c.changed, got)
		}
	}
}
