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
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

type healer struct {
	looking
	heal.Healer
	allow []string
}

func healCommand() *cobra.Command {
	var h healer
	cmd := &cobra.Command{
		Use: "heal", Short: "Diagnose a platform and repair it", Args: cobra.NoArgs,
		Long: `Diagnose a platform, show its name and the plan, and ask whether to apply it. With no terminal to ask on,
it changes nothing unless --yes is given. It first finishes any plan that an earlier heal left.
A repair is verified when the rule that found its cause, run again, no longer finds it.

Exits 0 if all that was found is repaired or escalated, 1 if a plan failed, was not allowed or could not be verified,
and 3 if a configured system could not be checked, unless the reason for that was escalated.`,
		Example: "  relapse heal --target target.yaml\n  relapse heal --target target.yaml --yes --allow disruptive --hold 5m",
		RunE:    h.run,
	}
	h.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&h.Yes, "yes", false, "apply the plan without asking")
	flags.StringSliceVar(&h.allow, "allow", nil, "disruptive: also take steps that weaken a policy or affect other tenants")
	flags.BoolVar(&h.Stepwise, "step", false, "ask before each step")
	again := fmt.Sprintf("repair even what was repaired in the last %.0f minutes and is back", heal.Memory.Minutes())
	flags.BoolVar(&h.Again, "again", false, again)
	flags.BoolVar(&h.Abandon, "abandon", false, "drop an unfinished plan or a damaged journal as it stands, and undo nothing of it")
	flags.DurationVar(&h.Patience, "patience", 5*time.Minute, "how long to wait for a step's effect")
	flags.DurationVar(&h.Hold, "hold", 2*time.Second,
		"how long to watch that a verified repair lasts, such as a GitOps controller's sync period")
	return cmd
}

func (h *healer) run(cmd *cobra.Command, _ []string) error {
	for _, word := range h.allow {
		if word != "disruptive" {
			return text.Unknown("value of --allow", word, []string{"disruptive"})
		}
		h.Disruptive = true
	}
	if h.Patience <= 0 || h.Hold < 0 {
		return errors.New("--patience must be more than 0, and --hold 0 or more")
	}
	systems, err := h.open()
	if err != nil {
		return err
	}
	h.Systems, h.Out, h.Ask, h.Consent = systems, cmd.OutOrStdout(), asker(cmd), h.consent
	h.Store = journal.Open(systems, func(warning string) {
		fmt.Fprintln(cmd.ErrOrStderr(), "relapse:", text.Line(systems.Redact(warning)))
	})
	h.Survey = func(ctx context.Context) survey.Survey { return h.look(ctx, systems) }
	h.Recheck = func(ctx context.Context, list []rule.Rule) survey.Survey {
		return survey.Take(ctx, systems, list, h.limit)
	}

	last, err := h.Run(cmd.Context())
	switch {
	case err != nil:
		return exit.Error{Code: exit.Failed, Err: errors.New(systems.Redact(err.Error()))}
	case last.Unexplained():
		return exit.With(exit.Inconclusive)
	}
	return nil
}

func (h *healer) consent(ctx context.Context) bool {
	if h.Yes {
		return true
	}
	if term.IsTerminal(int(os.Stdin.Fd())) && h.Ask(ctx, "Apply this to "+text.Line(h.Systems.Title())+"?") {
		return true
	}
	fmt.Fprintln(h.Out, "Nothing was changed. Give --yes to apply the plan.")
	return false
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
