package pipeline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/plumbing/exit"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/heal"
	"github.com/relapse-harness/relapse/pipeline/internal/journal"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

func healCommand() *cobra.Command {
	var (
		l     looking
		h     heal.Healer
		yes   bool
		allow []string
	)
	cmd := &cobra.Command{
		Use: "heal", Short: "Diagnose a platform and repair it", Args: cobra.NoArgs,
		Long: `Diagnose a platform, show its name and the plan, and ask whether to apply it. With no terminal to ask on,
it changes nothing unless --yes is given. It first finishes any plan that an earlier heal left.

Exits 0 if all that was found is repaired or escalated, 1 if a plan failed or was not allowed,
and 3 if a configured system could not be checked.`,
		Example: "  relapse heal --target target.yaml\n  relapse heal --target target.yaml --yes --allow disruptive --hold 5m",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, word := range allow {
				if h.Disruptive = true; word != "disruptive" {
					return text.Unknown("value of --allow", word, []string{"disruptive"})
				}
			}
			if h.Patience <= 0 || h.Hold < 0 {
				return errors.New("--patience must be more than 0, and --hold 0 or more")
			}
			if h.Systems, err = l.open(); err != nil {
				return err
			}
			h.Out, h.Ask = cmd.OutOrStdout(), asker(cmd)
			h.Store = journal.Open(h.Systems, func(warning string) {
				fmt.Fprintln(cmd.ErrOrStderr(), "relapse:", text.Line(h.Systems.Redact(warning)))
			})
			h.Survey = func(ctx context.Context) survey.Survey { return l.look(ctx, h.Systems) }
			h.Consent = func(ctx context.Context) bool {
				if yes || term.IsTerminal(int(os.Stdin.Fd())) && h.Ask(ctx, "Apply this to "+text.Line(h.Systems.Title())+"?") {
					return true
				}
				fmt.Fprintln(h.Out, "Nothing was changed. Give --yes to apply the plan.")
				return false
			}
			s, err := h.Run(cmd.Context())
			switch {
			case err != nil:
				return exit.Error{Code: exit.Failed, Err: errors.New(h.Systems.Redact(err.Error()))}
			case s.Incomplete():
				return exit.With(exit.Inconclusive)
			}
			return nil
		},
	}
	l.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&yes, "yes", false, "apply the plan without asking")
	flags.StringSliceVar(&allow, "allow", nil, "disruptive: also take steps that affect other tenants")
	flags.BoolVar(&h.Stepwise, "step", false, "ask before each step")
	flags.BoolVar(&h.Again, "again", false, fmt.Sprintf("repair even what was repaired in the last %.0f minutes and is back", heal.Memory.Minutes()))
	flags.BoolVar(&h.Abandon, "abandon", false, "drop an unfinished plan as it stands, and undo nothing of it")
	flags.DurationVar(&h.Patience, "patience", 5*time.Minute, "how long to wait for a step's effect")
	flags.DurationVar(&h.Hold, "hold", 2*time.Second, "how long to watch that a repair lasts")
	return cmd
}

// asker takes anything but a yes, the end of the input included, for a no.
func asker(cmd *cobra.Command) func(context.Context, string) bool {
	input := bufio.NewReader(cmd.InOrStdin())
	return func(ctx context.Context, question string) bool {
		fmt.Fprintln(cmd.OutOrStdout(), question, "[y/N]")
		answer := make(chan string, 1)
		go func() {
			line, _ := input.ReadString('\n')
			answer <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case line := <-answer:
			return line == "y" || line == "yes"
		case <-ctx.Done():
			return false
		}
	}
}
