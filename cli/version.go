package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// linkedVersion is set by make. go install leaves it empty, and records the module's.
var linkedVersion string

var components = []struct{ name, module string }{
	{"kubernetes", "k8s.io/kubernetes"},
	{"etcd", "go.etcd.io/etcd/server/v3"},
	{"coredns", "github.com/coredns/coredns"},
	{"vcsim", "github.com/vmware/govmomi"},
	{"kind", "sigs.k8s.io/kind"},
}

func version() string {
	return cmp.Or(linkedVersion, buildInfo().Main.Version, "(devel)")
}

func buildInfo() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info, &debug.BuildInfo{})
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of relapse and of the components that are linked into it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			table, linked := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0), buildInfo().Deps
			fmt.Fprintf(table, "relapse\t%s\n", version())
			for _, component := range components {
				for _, module := range linked {
					if module.Path == component.module {
						fmt.Fprintf(table, "%s\t%s\n", component.name, module.Version)
					}
				}
			}
			fmt.Fprintf(table, "go\t%s %s/%s\n", runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return table.Flush()
		},
	}
}
