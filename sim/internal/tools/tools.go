// Package tools has the programs that relapse stands in for when it is called by another name.
package tools

import (
	"errors"
	"fmt"
	"os"

	"go.etcd.io/etcd/etcdctl/v3/ctlv3"
	gossh "golang.org/x/crypto/ssh"
	"k8s.io/component-base/cli"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"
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
	return 0, false
}

// report follows ssh: the remote status, or 255 for a failure of its own.
func report(name string, err error) int {
	if exit, ok := errors.AsType[*gossh.ExitError](err); ok {
		return exit.ExitStatus()
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 255
	}
	return 0
}
