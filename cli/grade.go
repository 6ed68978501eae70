package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/cli/control"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

const whichPlatform = `The command acts on the platform that this shell points at. In another shell, it takes your only
platform, or the only one that was started in this directory. Otherwise it lists their folders, and FOLDER chooses one.`

var errNothingUp = errors.New("no platform is up; relapse up starts one, which lasts until relapse down or the end of its --lifetime")

func gradeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "grade [FOLDER]", Short: "Give the verdict on what was done since relapse up", Args: cobra.MaximumNArgs(1),
		Long: `Give the verdict on all that was done since relapse up, and write the report. The platform stays up, so you can go on
and grade again. Harm that was seen once still counts.

` + whichPlatform + `

Exits as run does: 0 for a pass, 1 for a failure, 3 if inconclusive, and 2 if no platform is up.`,
		Example: "  relapse grade",
		RunE: func(cmd *cobra.Command, args []string) error {
			var answer bytes.Buffer
			if err := askPlatform(cmd, args, &answer); err != nil {
				return err
			}
			var g grade
			if err := json.Unmarshal(answer.Bytes(), &g); err != nil || len(g.Runs) == 0 {
				return exit.Error{Code: exit.Inconclusive, Err: errors.New("the platform ended before it gave a verdict")}
			}
			out, run := cmd.OutOrStdout(), g.Runs[0]
			terminal.Verdict(out, terminal.Detect(os.Stdout), run, filepath.Join(g.Out, run.Logs))
			fmt.Fprintln(out, "report:", text.Line(filepath.Join(g.Out, "report.html")))
			all := report.Report{Runs: g.Runs}
			appendStepSummary(cmd, all.Markdown())
			return exit.With(all.ExitCode())
		},
	}
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down [FOLDER]", Short: "End the platform that relapse up started", Args: cobra.MaximumNArgs(1),
		Long:    "End the platform that relapse up started. It is no error if none is up.\n\n" + whichPlatform,
		Example: "  relapse down",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := askPlatform(cmd, args, io.Discard); {
			case errors.Is(err, errNothingUp):
				fmt.Fprintln(cmd.OutOrStdout(), "no platform is up")
			case err != nil:
				return err
			default:
				fmt.Fprintln(cmd.OutOrStdout(), "the platform is down")
			}
			return nil
		},
	}
}

// askPlatform sends the command to the platform that the user means.
func askPlatform(cmd *cobra.Command, args []string, answer io.Writer) error {
	folder, err := choosePlatform(args)
	if err != nil {
		return err
	}
	at, err := readAddress(folder)
	if err != nil {
		return errNothingUp
	}
	err = control.Ask(cmd.Context(), at.URL, cmd.Name(), answer)
	switch {
	case errors.Is(err, control.ErrGone):
		return errNothingUp
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("interrupted; the platform goes on with the %s that was asked for", cmd.Name())
	}
	return err
}

func choosePlatform(args []string) (folder string, err error) {
	if len(args) > 0 {
		return args[0], nil
	}
	if folder := os.Getenv(upVariable); folder != "" {
		return folder, nil
	}
	all := control.Find(upFile)
	here, _ := os.Getwd()
	var local []string
	for _, folder := range all {
		at, err := readAddress(folder)
		if err == nil && text.SameFile(at.StartedIn, here) {
			local = append(local, folder)
		}
	}
	switch {
	case len(all) == 0:
		return "", errNothingUp
	case len(all) == 1:
		return all[0], nil
	case len(local) == 1:
		return local[0], nil
	}
	return "", fmt.Errorf("several platforms are up; give one of these folders: %s", strings.Join(all, " "))
}

func readAddress(folder string) (address, error) {
	return control.Load[address](filepath.Join(folder, rundir.Site, upFile))
}
