package starter

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

type gitLabJob struct {
	Extends, Stage string
	Rules          []struct{ If string }
	Script         []string
}

func readYAML[T any](t *testing.T, path string) (value T) {
	t.Helper()
	data, err := os.ReadFile(path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(yaml.Unmarshal(data, &value)).To(Succeed())
	return value
}

// initialized is a repository with these empty files, in which init has been run.
func initialized(t *testing.T, ci string, files ...string) string {
	t.Helper()
	g, folder := NewWithT(t), t.TempDir()
	for _, name := range append(files, ".git") {
		g.Expect(os.WriteFile(filepath.Join(folder, name), nil, 0o600)).To(Succeed())
	}
	g.Expect(Write(Options{Folder: folder, CI: ci})).Error().NotTo(HaveOccurred())
	return folder
}

func gitLabJobs(t *testing.T, files ...string) map[string]gitLabJob {
	t.Helper()
	return readYAML[map[string]gitLabJob](t, filepath.Join(initialized(t, "gitlab", files...), "relapse.gitlab-ci.yml"))
}

// A job with rules starts a pipeline that lacks the project's own jobs, unless it is in .pre or .post.
func TestGitLabJobsStartNoPipelineOfTheirOwn(t *testing.T) {
	g := NewWithT(t)
	joins := And(HaveField("Stage", ".post"), HaveField("Rules", ConsistOf(HaveField("If", "$CI_COMMIT_BRANCH || $CI_MERGE_REQUEST_IID"))))
	g.Expect(gitLabJobs(t, ".gitlab-ci.yml")).To(HaveEach(joins))
	g.Expect(gitLabJobs(t)).To(HaveEach(And(HaveField("Stage", "test"), HaveField("Rules", BeEmpty()))))

	shipped := readYAML[map[string]gitLabJob](t, "../../ci/gitlab.yml")
	g.Expect(shipped[".relapse"]).To(joins)
	delete(shipped, ".relapse")
	delete(shipped, "variables")
	g.Expect(shipped).To(HaveEach(And(HaveField("Extends", ".relapse"), HaveField("Stage", ""), HaveField("Rules", BeEmpty()))))
}

func TestAFailedClonePrintsNoToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	type step struct {
		Run string
		Env map[string]string
	}
	type workflow struct {
		Jobs map[string]struct{ Steps []step }
	}
	steps := readYAML[workflow](t, filepath.Join(initialized(t, "github"), ".github/workflows/relapse.yml")).Jobs["gate"].Steps
	build := steps[slices.IndexFunc(steps, func(s step) bool { return strings.Contains(s.Run, "git clone") })]
	g := NewWithT(t)
	g.Expect(build.Env).To(HaveKeyWithValue("RELAPSE_SOURCE", "${{ secrets.RELAPSE_SOURCE }}"))

	for _, script := range []string{build.Run, gitLabJobs(t)["relapse"].Script[0]} {
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c", strings.ReplaceAll(script, "/tmp/source", `"$HOME/source"`))
		cmd.Env = []string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "RUNNER_TEMP=" + dir, "GOBIN=" + dir,
			"GIT_TERMINAL_PROMPT=0", "GIT_CONFIG_NOSYSTEM=1", "RELAPSE_SOURCE=" + strings.Replace(server.URL, "://", "://s3cret@", 1),
		}
		output, err := cmd.CombinedOutput()
		g.Expect(err).To(HaveOccurred())
		g.Expect(string(output)).To(And(ContainSubstring(server.URL), Not(ContainSubstring("s3cret"))))
	}
}
