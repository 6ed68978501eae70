package suites_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
)

var _ = Describe("the command line", func() {
	DescribeTable("refuses bad input before anything boots",
		func(message string, args ...string) {
			in := relapse(args...)
			Expect(in).To(gexec.Exit(2))
			Expect(string(in.Err.Contents())).To(ContainSubstring(message))
			Expect(in.Out.Contents()).To(BeEmpty())
			Expect(os.ReadDir(in.dir)).To(BeEmpty())
		},
		Entry(nil, `the nearest is "cns-flood"`, "run", "cns-flod"),
		Entry(nil, `the nearest is "deadlock"`, "run", "cns-flood", "dead-webhook/dedlock"),
		Entry(nil, `the nearest is "etcd-tls"`, "describe", "etcd"),
		Entry(nil, `the nearest is "--seed"`, "verify", "cns-flood", "--sead", "1"),
		Entry(nil, `the nearest is "embedded"`, "run", "cns-flood", "--backend", "embeded"),
		Entry(nil, `"--timeout"`, "run", "cns-flood", "--timeout", "soon"),
		Entry(nil, "--repeat must be", "run", "cns-flood", "--repeat", "0"),
		Entry(nil, "--out /dev/null/out cannot be written", "run", "cns-flood", "--out", "/dev/null/out"),
		Entry(nil, "name a scenario", "run"),
		Entry(nil, "an argument is missing; usage: relapse site FILE", "site"),
		Entry(nil, "an argument is missing; usage: relapse compare BEFORE AFTER", "compare", "old.json"),
		Entry(nil, `unexpected argument "etcd-tls"; usage: relapse describe`, "describe", "cns-flood", "etcd-tls"),
		Entry(nil, `unexpected argument "cns-flood"; usage: relapse doctor`, "doctor", "cns-flood"),
		Entry(nil, `unknown tag "nothing"`, "run", "--tag", "nothing"),
		Entry(nil, "rising range", "run", "cns-flood", "--seeds", "10-1"),
		Entry(nil, "is not true, files or off", "run", "cns-flood", "--isolate=network"),
		Entry(nil, "no target", "heal", "--yes"),
		Entry(nil, `the nearest is "disruptive"`, "heal", "--allow", "disruptiv"),
		Entry("a name that holds an escape sequence", `\x1b[2J`, "run", "\x1b[2J"),
	)

	It("lists each scenario with its default variant first", func() {
		var list []struct {
			Name, Summary string
			Variants      []string
		}
		Expect(json.Unmarshal(relapse("list", "--json").Out.Contents(), &list)).To(Succeed())
		Expect(list[0].Name + "/" + list[0].Variants[0]).To(Equal("cns-flood/inaccessible-node"))
		for _, entry := range list {
			Expect(string(relapse("describe", entry.Name).Out.Contents())).To(And(ContainSubstring(entry.Summary), ContainSubstring("wrong/")))
		}
	})

	DescribeTable("says what kind lacks before it creates anything",
		func(docker, message string) {
			path := GinkgoT().TempDir()
			if docker != "" {
				Expect(os.WriteFile(filepath.Join(path, "docker"), []byte("#!/bin/sh\n"+docker), 0o700)).To(Succeed())
			}
			in := start([]string{"PATH=" + path, "KIND_EXPERIMENTAL_PROVIDER="}, "run", "cns-flood", "--backend", "kind", "--node-image", "node:v1")
			Expect(in.Wait()).To(gexec.Exit(2))
			Expect(string(in.Err.Contents())).To(ContainSubstring(message))
			Expect(os.ReadDir(in.dir)).To(BeEmpty())
		},
		Entry("no engine", "", "needs Docker or Podman"),
		Entry("a stopped daemon", "echo Is the docker daemon running >&2; exit 1", "does not answer; start it"),
		Entry("no image", `if [ "$1" = info ]; then echo '{}'; else [ "$1" = ps ]; fi`, "docker pull node:v1"),
	)

	It("gives its components' versions, as go.mod has them", func() {
		modules, err := os.ReadFile(repository("go.mod"))
		Expect(err).NotTo(HaveOccurred())
		versions := regexp.MustCompile(`^relapse +\S+\nkubernetes +(\S+)\netcd +(\S+)\ncoredns +(\S+)\nvcsim +(\S+)\nkind +(\S+)\ngo +go`).FindSubmatch(relapse("version").Out.Contents())
		Expect(versions).NotTo(BeNil())
		Expect(relapse("--version")).To(And(gexec.Exit(0), gbytes.Say("relapse version ")))
		for i, module := range []string{"k8s.io/kubernetes", "server/v3", "coredns", "govmomi", "kind"} {
			Expect(string(modules)).To(ContainSubstring("%s %s\n", module, versions[i+1]))
		}
	})

	It("keeps the released flags of doctor and heal", func() {
		list, err := os.ReadFile(repository("cli/testdata/released/commands.txt"))
		Expect(err).NotTo(HaveOccurred())
		for _, command := range []string{"doctor", "heal"} {
			help := string(relapse(command, "--help").Out.Contents())
			flags := regexp.MustCompile(`(?m)^`+command+` (--\S+)(?: VALUE)?(?: = (.*))?$`).FindAllStringSubmatch(string(list), -1)
			Expect(flags).NotTo(BeEmpty())
			for _, flag := range flags {
				Expect(help).To(MatchRegexp(`%s .*%s`, flag[1], regexp.QuoteMeta(flag[2])))
			}
		}
	})

	It("completes variants", func() {
		Expect(string(relapse("__complete", "run", "etcd-tls/").Out.Contents())).To(ContainSubstring("etcd-tls/bad-keypair"))
	})

	It("names the line of a mistyped key in a target file", func() {
		target := filepath.Join(GinkgoT().TempDir(), "target.yaml")
		Expect(os.WriteFile(target, []byte("name: lab\nvcentre: {}\n"), 0o600)).To(Succeed())
		in := relapse("doctor", "--target", target)
		Expect(in).To(gexec.Exit(2))
		Expect(string(in.Err.Contents())).To(ContainSubstring(`target.yaml:2: unknown key "vcentre"; the nearest is "vcenter"`))
	})
})
