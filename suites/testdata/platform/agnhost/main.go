// Command agnhost is the webhook of Kubernetes' own test image, without the image's other programs.
package main

import (
	"os"

	"github.com/spf13/cobra"
	"k8s.io/kubernetes/test/images/agnhost/webhook"
)

func main() {
	root := &cobra.Command{Use: "agnhost"}
	root.AddCommand(webhook.CmdWebhook)
	if root.Execute() != nil {
		os.Exit(1)
	}
}
