// Package tools has the programs that relapse stands in for when it is called by another name.
package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"go.etcd.io/etcd/etcdctl/v3/ctlv3"
	gossh "golang.org/x/crypto/ssh"
	"k8s.io/component-base/cli"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// Run acts as the named tool and returns its exit status, or false if there is no such tool.
func Run(name string, args []string) (status int, ok bool) {
	switch name {
	case "kubectl":
		if err := cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()); err != nil {
			kubectlutil.CheckErr(err)
		}
		return 0, true
	case "etcdctl":
		remarkOnMemberList(args)
		ctlv3.MustStart()
		return 0, true
	case "etcdutl":
		return etcdutl(args), true
	case "scp":
		return reportFailure(name, scp(args, os.Getenv(passwordVariable))), true
	case "sftp":
		return reportFailure(name, runSFTP(args, os.Getenv(passwordVariable))), true
	case "rsync":
		return reportFailure(name, rsync(args, os.Getenv(passwordVariable))), true
	case "govc":
		return govc(args), true
	case "ssh":
		return report(name, ssh(args, os.Getenv(passwordVariable))), true
	case "sshpass":
		return report(name, sshpass(args)), true
	case "nsx-api":
		return report(name, nsxAPI(args)), true
	case "bosh":
		return reportFailure(name, bosh(args)), true
	}
	// The nodes of kind have relapse as the shell of its own image, and as that shell's commands.
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" && shell.General(name) != nil {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		return shell.InContainer(ctx, append([]string{name}, args...)), true
	}
	return 0, false
}

// report follows ssh: the remote status, or 255 for a failure of its own.
func report(name string, err error) int {
	if exit, ok := errors.AsType[*gossh.ExitError](err); ok {
		return exit.ExitStatus()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 255
	}
	return 0
}

// reportFailure is report for the tools that fail with 1.
func reportFailure(name string, err error) int { return min(report(name, err), 1) }

// options starts to declare a tool's flags.
func options(tool string, args []string) *shell.Options {
	return shell.NewOptions(args, func(words string) error { return notModelled(tool + " " + words) })
}

// notModelled tells the platform that a tool lacks something of the real one, and returns the error for the user.
func notModelled(what string) error {
	sentence := what + " is not modelled"
	if err := tellPlatform(record.Refusal(record.OnlyLooks(os.Args)), sentence); err != nil {
		return fmt.Errorf("%s, and the run could not be told so: %w", sentence, err)
	}
	return errors.New(sentence)
}

// remarkOnMemberList is for the remediation's own machine. The etcdctl of a host has no target, and shows the hosts' addresses.
func remarkOnMemberList(args []string) {
	if _, err := loadTarget(); err == nil && strings.Contains(strings.Join(args, " "), "member list") {
		report("etcdctl", remark(record.Omitted, "etcdctl member list: the members' own addresses are not modelled, except on their hosts"))
	}
}

// remark tells the user and the platform of a gap in an answer.
func remark(verb, sentence string) error {
	fmt.Fprintln(os.Stderr, shell.RemarkPrefix+sentence)
	if err := tellPlatform(verb, sentence); err != nil {
		return fmt.Errorf("tell the run what is not modelled: %w", err)
	}
	return nil
}

func tellPlatform(verb, sentence string) error {
	target, err := loadTarget()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(target.Hosts, func(h format.Host) bool { return h.KeyFile != "" })
	if at < 0 {
		return errors.New("the platform has no host")
	}
	return login{host: target.Hosts[at]}.subsystem(hosts.LimitSubsystem, strings.NewReader(verb+" "+sentence))
}
