package pipeline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

type capturer struct {
	looking
	output     string
	namespaces []string
}

func captureCommand() *cobra.Command {
	var c capturer
	cmd := &cobra.Command{
		Use: "capture -o FILE", Short: "Save a cluster's objects, without Secrets' values", Args: cobra.NoArgs,
		Long: `Save a cluster's objects, its events and the end of failing pods' logs, as a tar.gz in the layout of oc adm inspect.
It only reads, and sends the file nowhere. Secrets lose their values, and what looks like a credential elsewhere is taken out.
Whatever the user may not read is left out and named.

Give the file to doctor --from, or name it under capture in a site file.`,
		Example: "  relapse capture --context production -o production.tar.gz",
		RunE:    c.run,
	}
	c.addFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("target").Usage = "the target `file` that names the cluster (default $RELAPSE_TARGET)"
	flags.Lookup("timeout").Usage = "how long one request may take"
	flags.StringVarP(&c.output, "output", "o", "", "the `file` to write")
	flags.StringSliceVarP(&c.namespaces, "namespace", "n", nil, "read only these `namespaces`, beside the objects that have none")
	return cmd
}

func (c *capturer) check() error {
	info, err := os.Stat(c.output)
	switch {
	case c.output == "" || c.output == "-":
		return errors.New("capture needs -o FILE")
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file", c.output)
	case slices.Contains([]string{".zip", ".tar", ".xz"}, filepath.Ext(c.output)):
		return fmt.Errorf("a capture is a tar.gz, so %s would mislead", c.output)
	}
	for _, namespace := range c.namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%q is not the name of a namespace", namespace)
		}
	}
	return nil
}

func (c *capturer) run(cmd *cobra.Command, _ []string) error {
	if err := c.check(); err != nil {
		return err
	}
	systems, err := c.open()
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(c.output, renameio.WithTempDir(filepath.Dir(c.output)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return fmt.Errorf("creating %s: %w", c.output, err)
	}
	defer func() { _ = file.Cleanup() }()
	ctx := cmd.Context()
	systems.AwaitLogin(ctx)
	if err := systems.Ping(ctx); err != nil {
		return fmt.Errorf("reaching the cluster: %s", systems.Redact(err.Error()))
	}
	config := systems.Config()
	config.Timeout = c.limit
	saved, err := capture.Save(ctx, capture.Source{Config: config, Namespaces: c.namespaces, Now: systems.Now}, file)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("%s was not written: %s", c.output, systems.Redact(err.Error()))
	}
	printSaved(cmd.OutOrStdout(), c.output, saved)
	return nil
}

func printSaved(out io.Writer, file string, saved capture.Saved) {
	const mostShown = 25
	fmt.Fprintf(out, "saved %s and %s to %s\n", text.Count(saved.Objects, "object"), text.Count(saved.Logs, "log"), text.Line(file))
	for _, sentence := range saved.LeftOut {
		fmt.Fprintln(out, "left out", text.Clip(text.Line(sentence), 1000))
	}
	for _, place := range saved.Redacted[:min(len(saved.Redacted), mostShown)] {
		fmt.Fprintln(out, "left out what may be a credential in", text.Line(place))
	}
	if more := len(saved.Redacted) - mostShown; more > 0 {
		fmt.Fprintf(out, "left out such values in %s more, which relapse-capture.json in the archive lists\n", text.Count(more, "place"))
	}
	fmt.Fprintln(out, "A credential with an ordinary name and look is not recognised, so read the file before you share it.")
}
