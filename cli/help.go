package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// tasks are the groups of the help, each with its commands in the order in which they are needed.
var tasks = []struct {
	title    string
	commands []string
}{
	{"Try it:", []string{"list", "search", "describe", "run"}},
	{"Test your runbook:", []string{"init", "site", "capture", "up", "grade", "down"}},
	{"Gate it in CI:", []string{"gate", "merge", "compare"}},
	{"Test your alerts:", []string{"coverage"}},
	{"Write an incident:", []string{"new", "lint", "verify"}},
	{"Train people:", []string{"demo", "drill", "check", "hint", "finding", "escalate", "solution"}},
	{"Diagnose an outage:", []string{"doctor", "heal"}},
	{"Look after relapse itself:", []string{"version", "clean", "parity"}},
}

// addByTask gives the root its commands, grouped as in the README. One that no task names comes last.
func addByTask(root *cobra.Command, commands ...*cobra.Command) {
	cobra.EnableCommandSorting = false
	for _, task := range tasks {
		root.AddGroup(&cobra.Group{ID: task.title, Title: task.title})
		for _, name := range task.commands {
			at := slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == name })
			if at >= 0 {
				commands[at].GroupID = task.title
				root.AddCommand(commands[at])
				commands = slices.Delete(commands, at, at+1)
			}
		}
	}
	root.AddCommand(commands...)
	last := tasks[len(tasks)-1].title
	root.SetHelpCommandGroupID(last)
	root.SetCompletionCommandGroupID(last)
}
