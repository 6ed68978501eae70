// Command agnhost is the webhook of Kubernetes' own test image, without the image's other programs. It can also dial a socket.
package main

import (
	"net"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/kubernetes/test/images/agnhost/webhook"
)

func main() {
	root := &cobra.Command{Use: "agnhost"}
	root.AddCommand(webhook.CmdWebhook, &cobra.Command{
		Use: "dial SOCKET", Args: cobra.ExactArgs(1), SilenceUsage: true,
		RunE: func(_ *cobra.Command, args []string) error {
			_, err := net.Dial("unix", args[0])
			return err
		},
	})
	if root.Execute() != nil {
		os.Exit(1)
	}
}
