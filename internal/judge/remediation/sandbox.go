package remediation

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// systemPaths hold the system's programs, and those of its settings that programs need and that hold no credential.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib*", "/nix/store",
	"/etc/alternatives", "/etc/ld.so.*", "/etc/ld-musl-*", "/etc/group", "/etc/os-release", "/etc/localtime",
	"/etc/nsswitch.conf", "/etc/hosts", "/etc/resolv.conf", "/etc/services", "/etc/protocols", "/etc/mime.types",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/pki/ca-trust", "/etc/pki/tls/certs",
	"/etc/crypto-policies", "/etc/terminfo", "/etc/inputrc", "/etc/python3*", "/etc/perl", "/etc/java*",
}

// besideBin is what the programs in a PREFIX/bin need from their prefix.
var besideBin = []string{"lib", "lib64", "libexec", "share", "pyvenv.cfg"}

var interpreter = regexp.MustCompile(`^(sh|bash|dash|zsh|python[\d.]*|perl|ruby|node|ansible-playbook)$`)

// Scratch is the folder that an isolated remediation can write to. It is also its HOME.
func (c Config) Scratch() string { return filepath.Join(c.Dir, "scratch") }

// isolate returns the sandbox of a remediation, and the variables that differ in it.
func (c Config) isolate() (*sandbox.Layout, []string, error) {
	env, err := c.prepareScratch()
	if err != nil {
		return nil, nil, fmt.Errorf("make the scratch folder: %w", err)
	}
	binary, err := self.Binary()
	if err != nil {
		return nil, nil, err
	}
	layout := &sandbox.Layout{
		Rules: slices.Concat(systemRules(), pathRules(binary)), Dir: c.Scratch(), Network: c.Isolation.Mode == IsolatedFiles,
	}
	add := func(access sandbox.Access, paths ...string) {
		for _, path := range paths {
			absolute, err := filepath.Abs(path)
			if path != "" && err == nil {
				layout.Rules = append(layout.Rules, sandbox.Rule{Path: absolute, Access: access})
			}
		}
	}
	if !c.Isolation.NoFolder {
		layout.Dir, err = filepath.Abs(c.WorkDir)
		if err != nil {
			return nil, nil, fmt.Errorf("find the current folder: %w", err)
		}
		add(sandbox.Read, layout.Dir)
		add(sandbox.Hidden, answersIn(layout.Dir)...)
		// The script itself stays in sight even if its folder is one that is hidden, such as the home.
		if script := scriptOf(c.Command, layout.Dir); script != "" {
			add(sandbox.Read, script, filepath.Dir(script))
			add(sandbox.Hidden, answersIn(filepath.Dir(script))...)
		}
	}
	add(sandbox.Read, c.Isolation.Read...)
	add(sandbox.Hidden, slices.Concat(homes(), c.Isolation.Hide, answersIn(filepath.Dir(filepath.Dir(binary))))...)
	add(sandbox.Hidden, "/home", "/run", "/var", "/etc")
	add(sandbox.Private, "/tmp", "/var/tmp", os.TempDir())
	// The judge and the platform use the files in this folder, so the remediation must not put anything in their place.
	add(sandbox.Read, c.Dir)
	add(sandbox.Write, c.Scratch(), c.Findings(), c.Target.StateDir)
	// The binary holds every built-in runbook.
	add(sandbox.Execute, binary)
	passwd, err := c.writePasswd()
	if err != nil {
		return nil, nil, fmt.Errorf("write the sandbox's accounts: %w", err)
	}
	layout.Rules = append(layout.Rules, sandbox.Rule{Path: "/etc/passwd", Access: sandbox.Read, From: passwd})
	if !layout.Network {
		layout.Listen, err = c.addresses()
	}
	return layout, env, err
}

func (c Config) prepareScratch() (env []string, err error) {
	scratch := c.Scratch()
	if err := errors.Join(os.MkdirAll(scratch, 0o700), os.MkdirAll(cmp.Or(c.Target.StateDir, scratch), 0o700)); err != nil {
		return nil, fmt.Errorf("make the remediation's writable folders: %w", err)
	}
	env = []string{
		"HOME=" + scratch, "TMPDIR=" + scratch, "KUBECACHEDIR=" + scratch + "/.kube/cache", "GOVMOMI_HOME=" + scratch + "/.govmomi",
	}
	if c.Target.Kubernetes == nil {
		return env, nil
	}
	// A runbook may change its kubeconfig, for example to set a namespace, so it gets a copy.
	content, err := os.ReadFile(c.Target.Kubernetes.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("copy the remediation's kubeconfig: %w", err)
	}
	path := filepath.Join(scratch, "kubeconfig")
	env = append(env, "KUBECONFIG="+path)
	// O_EXCL follows no link that an earlier process may have left in the file's place.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return env, nil
	}
	if err != nil {
		return nil, err
	}
	_, err = file.Write(content)
	return env, errors.Join(err, file.Close())
}

// writePasswd makes the scratch folder the account's home too, since Ansible and others look there and not at HOME.
func (c Config) writePasswd() (path string, err error) {
	name := "user"
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	path = filepath.Join(c.Dir, "passwd")
	return path, refresh(path, fmt.Appendf(nil, "%s:x:%d:%d::%s:/bin/sh\n", name, os.Geteuid(), os.Getegid(), c.Scratch()))
}

func systemRules() (rules []sandbox.Rule) {
	for _, pattern := range systemPaths {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			rules = append(rules, sandbox.Rule{Path: path, Access: sandbox.Read})
		}
	}
	return rules
}

// pathRules show the folders on PATH that are outside the home. Another copy of relapse would hold the runbooks too.
func pathRules(binary string) (rules []sandbox.Rule) {
	private := homes()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || slices.ContainsFunc(private, func(home string) bool { return within(dir, home) }) {
			continue
		}
		dir = filepath.Clean(dir)
		rules = append(rules, sandbox.Rule{Path: dir, Access: sandbox.Read}, sandbox.Rule{Path: dir + "/relapse", Access: sandbox.Hidden})
		for _, name := range besideBin {
			if filepath.Base(dir) == "bin" {
				rules = append(rules, sandbox.Rule{Path: filepath.Join(filepath.Dir(dir), name), Access: sandbox.Read})
			}
		}
	}
	// make builds this one for kind's pods.
	return append(rules, sandbox.Rule{Path: binary + "-linux", Access: sandbox.Hidden})
}

// OwnTools are the programs that PATH finds in the home, which isolation hides, with the files that their links lead to.
func OwnTools() (paths []string) {
	private := homes()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !slices.ContainsFunc(private, func(home string) bool { return within(dir, home) }) {
			continue
		}
		entries, _ := os.ReadDir(dir) // PATH often names folders that are not there.
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			target, err := filepath.EvalSymlinks(path)
			// Another copy of relapse would hold the runbooks.
			if _, notProgram := exec.LookPath(path); err == nil && notProgram == nil && filepath.Base(target) != "relapse" {
				paths = append(paths, path, target)
			}
		}
	}
	return slices.Compact(paths)
}

// homes are the one in HOME and the account's, which may differ.
func homes() (folders []string) {
	candidates := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		candidates = append(candidates, account.HomeDir)
	}
	for _, folder := range candidates {
		if filepath.IsAbs(folder) && folder != "/" {
			folders = append(folders, folder)
		}
	}
	return folders
}

func within(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// answersIn lists what a folder may hold that tells of scenarios: history, earlier reports, and relapse's own source.
func answersIn(folder string) []string {
	names := []string{".git", "relapse-out"}
	if _, err := os.Stat(filepath.Join(folder, "cmd", "relapse")); err == nil {
		names = append(names, "scenarios", "docs", "suites", "cli", "harness", "internal", "pipeline", "sim")
	}
	for i, name := range names {
		names[i] = filepath.Join(folder, name)
	}
	return names
}

// scriptOf is the file that a command begins with, as in ../fix.sh or python3 /opt/runbooks/fix.py. It is empty if there is none.
func scriptOf(command, dir string) string {
	words := wordsOf(command)
	if len(words) > 1 && interpreter.MatchString(filepath.Base(words[0])) {
		words = words[1:]
	} else if len(words) == 0 || !strings.Contains(words[0], "/") {
		return ""
	}
	script := words[0]
	if !filepath.IsAbs(script) {
		script = filepath.Join(dir, script)
	}
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return script
}

// wordsOf splits a command that is a single program with its arguments. It returns nil for anything more, such as a pipeline.
func wordsOf(command string) []string {
	words, err := shell.Fields(command, nil)
	if err != nil {
		return nil
	}
	return words
}
