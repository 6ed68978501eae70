// Package config has the three views of a run's description: the flags, relapse.yaml and the replay line.
// All three are made from the tags of harness.Options and batch.Settings.
package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/alerts"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Run is all that a command was asked to do, apart from its selection of scenarios.
type Run struct {
	harness.Options
	batch.Settings
}

// Defaults are what holds where neither a flag nor relapse.yaml says otherwise.
func Defaults() Run {
	return Run{
		Options:  harness.Options{Exec: harness.DefaultExec, Timeout: harness.DefaultTimeout, Backend: harness.Embedded},
		Settings: batch.Settings{Out: "relapse-out"},
	}
}

// setting is a field of a Run that has a flag.
type setting struct {
	reflect.StructField
	flag string
}

// settingsOf are those that a command has.
func settingsOf(command string) (settings []setting) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Run]()) {
		flag, commands := field.Tag.Get("flag"), strings.Fields(field.Tag.Get("in"))
		if flag != "" && (len(commands) == 0 || slices.Contains(commands, command)) {
			settings = append(settings, setting{field, flag})
		}
	}
	return settings
}

func (s setting) in(r *Run) reflect.Value { return reflect.ValueOf(r).Elem().FieldByIndex(s.Index) }

// words are a value as a command line has it, with one word for each item of a list.
func words(value reflect.Value) (all []string) {
	if value.Kind() != reflect.Slice {
		return []string{fmt.Sprint(value)}
	}
	for _, item := range value.Seq2() {
		all = append(all, item.String())
	}
	return all
}

// AddFlags gives a command the flags that set this run. The run's present values are their defaults.
func (r *Run) AddFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	for _, s := range settingsOf(cmd.Name()) {
		// pflag takes the name of a flag's value from backquotes, which a tag cannot hold.
		help := strings.NewReplacer("<", "`", ">", "`").Replace(s.Tag.Get("help"))
		switch field := s.in(r).Addr().Interface().(type) {
		case *harness.Isolation:
			flags.VarPF(field, s.flag, "", help).NoOptDefVal = string(harness.Isolated)
		case pflag.Value:
			flags.Var(field, s.flag, help)
		case *harness.Backend:
			flags.StringVar((*string)(field), s.flag, string(*field), help)
			backends := []string{string(harness.Embedded), string(harness.Kind)}
			_ = cmd.RegisterFlagCompletionFunc(s.flag, cobra.FixedCompletions(backends, cobra.ShellCompDirectiveNoFileComp))
		case *harness.Env:
			flags.StringArrayVar((*[]string)(field), s.flag, nil, help)
		case *[]string:
			flags.StringArrayVar(field, s.flag, nil, help)
		case *string:
			flags.StringVar(field, s.flag, *field, help)
		case *bool:
			flags.BoolVar(field, s.flag, *field, help)
		case *int64:
			flags.Int64Var(field, s.flag, *field, help)
		case *time.Duration:
			flags.DurationVar(field, s.flag, *field, help)
		default:
			panic(fmt.Sprintf("--%s has the type %T, which no flag takes", s.flag, field))
		}
	}
}

// Adopt takes from relapse.yaml each of the command's settings whose flag was not given.
func (r *Run) Adopt(cmd *cobra.Command, file Run) error {
	given, ownEnv := cmd.Flags().Changed, r.Env
	for _, s := range settingsOf(cmd.Name()) {
		if !given(s.flag) && !s.in(&file).IsZero() {
			s.in(r).Set(s.in(&file))
		}
		// An unset variable leaves a flag empty, which would turn its check off in silence. An empty --site is the way to turn it off.
		isBlank := func(word string) bool { return strings.TrimSpace(word) == "" }
		if given(s.flag) && s.flag != "site" && s.Tag.Get("empty") == "refuse" && slices.ContainsFunc(words(s.in(r)), isBlank) {
			return fmt.Errorf("--%s is empty: give it a value, or leave the flag out", s.flag)
		}
	}
	if given("env") {
		r.Env = slices.Concat(without(file.Env, ownEnv), ownEnv)
	}
	// A key that only refines another gives way when the other is off.
	if !r.Daemon && !given("control-watch") {
		r.ControlWatch = 0
	}
	if !r.Daemon && !given("start-early") {
		r.StartEarly = false
	}
	if !r.Isolate.Sandboxed() && !given("isolate-read") {
		r.IsolateRead = nil
	}
	if r.Backend != harness.Kind && !given("node-image") {
		r.NodeImage = ""
	}
	return nil
}

// without leaves out the variables that others has too.
func without(env, others harness.Env) harness.Env {
	return slices.DeleteFunc(slices.Clone(env), func(setting string) bool {
		key, _, _ := strings.Cut(setting, "=")
		return slices.ContainsFunc(others, func(other string) bool { return strings.HasPrefix(other, key+"=") })
	})
}

// Replay gives the flags with which a command does a run again, beside a relapse.yaml that has these options.
func Replay(command string, options, file harness.Options) string {
	if options.AlertWebhook != "" {
		options.AlertWebhook = alerts.RedactWebhook(options.AlertWebhook)
	}
	run, stored, defaults := Run{Options: options}, Run{Options: file}, Defaults()
	var line strings.Builder
	fileInterferes := len(without(file.Env, options.Env)) > 0
	for _, s := range settingsOf(command) {
		isDefault := func(r *Run) bool {
			return s.in(r).IsZero() || reflect.DeepEqual(words(s.in(r)), words(s.in(&defaults)))
		}
		if isDefault(&run) && s.flag != "seed" {
			fileInterferes = fileInterferes || !isDefault(&stored)
			continue
		}
		for _, word := range words(s.in(&run)) {
			line.WriteString(" --" + s.flag + s.argument(word))
		}
	}
	if fileInterferes {
		line.WriteString(" --config " + Off)
	}
	return line.String()
}

// argument is what follows the flag's name.
func (s setting) argument(word string) string {
	isIsolation := s.Type == reflect.TypeFor[harness.Isolation]()
	switch {
	case s.Type.Kind() == reflect.Bool, isIsolation && word == string(harness.Isolated):
		return ""
	case isIsolation:
		return "=" + word
	case s.Type == reflect.TypeFor[harness.Env]() && remediation.HoldsSecret(word):
		// A secret is left to the caller's own environment.
		key, _, _ := strings.Cut(word, "=")
		return fmt.Sprintf(` %s="$%[1]s"`, key)
	}
	return " " + text.Word(word)
}

// locate makes the paths that relapse.yaml gives relative to the caller.
func (r *Run) locate(file string) {
	// gate has every setting.
	for _, s := range settingsOf("gate") {
		if s.Tag.Get("path") == "" {
			continue
		}
		switch paths := s.in(r).Addr().Interface().(type) {
		case *string:
			*paths = beside(file, *paths)
		case *[]string:
			for i, path := range *paths {
				(*paths)[i] = beside(file, path)
			}
		}
	}
}

func beside(file, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}
