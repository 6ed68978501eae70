// Package tools has the programs that relapse stands in for when it is called by another name.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"go.etcd.io/etcd/etcdctl/v3/ctlv3"
	gossh "golang.org/x/crypto/ssh"
	"k8s.io/component-base/cli"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"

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
		ctlv3.MustStart()
		return 0, true
	case "etcdutl":
		return etcdutl(args), true
	case "scp":
		return reportCopy(name, scp(args, os.Getenv(passwordVariable))), true
	case "sftp":
		return reportCopy(name, sftpBatch(args, os.Getenv(passwordVariable))), true
	case "rsync":
		return reportCopy(name, rsync(args, os.Getenv(passwordVariable))), true
	case "govc":
		return govc(args), true
	case "ssh":
		return report(name, ssh(args, os.Getenv(passwordVariable))), true
	case "sshpass":
		return report(name, sshpass(args)), true
	case "nsx-api":
		return report(name, nsxAPI(args)), true
	case "bosh":
		return report(name, bosh(args)), true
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

// reportCopy is report for the tools that copy files, which fail with 1.
func reportCopy(name string, err error) int { return min(report(name, err), 1) }

// notModelled tells the platform that a tool lacks something of the real one, and returns the error for the user.
func notModelled(what string) error {
	sentence := what + " is not modelled"
	if err := tellPlatform(sentence); err != nil {
		return fmt.Errorf("%s, and the run could not be told so: %w", sentence, err)
	}
	return errors.New(sentence)
}

func tellPlatform(sentence string) error {
	target, err := loadTarget()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(target.Hosts, func(h format.Host) bool { return h.KeyFile != "" })
	if at < 0 {
		return errors.New("the platform has no host")
	}
	client, err := login{host: target.Hosts[at]}.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	input, inputErr := session.StdinPipe()
	output, outputErr := session.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, session.RequestSubsystem(hosts.LimitSubsystem)); err != nil {
		return err
	}
	_, err = io.WriteString(input, sentence)
	if err := errors.Join(err, input.Close()); err != nil {
		return err
	}
	// The host ends the session once the sentence is on record.
	_, err = io.Copy(io.Discard, output)
	return err
}
