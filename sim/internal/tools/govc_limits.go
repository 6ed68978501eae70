package tools

import (
	"context"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/vmware/govmomi/cli"
	"github.com/vmware/govmomi/cli/flags"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// govcGaps are what a command prints although vCenter does not model it. vCenter cannot report these itself, since govc makes
// the same calls when it prints none of it: snapshot.tree always reads the sizes, and device.remove reads what device.info does.
var govcGaps = map[string]struct {
	what string
	// shown is given the command's flags, and the context in which they were registered.
	shown func(context.Context, *flag.FlagSet) (bool, error)
}{
	"cluster.usage":  {"a cluster's capacity and use", always},
	"collect":        {"sizes and usage", collectsSizes},
	"datastore.info": {"a datastore's capacity and free space", always},
	"datastore.ls":   {"the sizes of a datastore's files", hasFlag("l", "json", "xml", "dump")},
	"device.info":    {"the delta and the parent of a disk under a snapshot", vmHasSnapshot},
	"host.info":      {"a host's hardware and use", always},
	"ls":             {"sizes and usage", printsObjects},
	"metric.sample":  {"the values of metrics", always},
	"pool.info":      {"a resource pool's limits and use", always},
	"snapshot.tree":  {"the sizes of snapshots", hasFlag("s")},
	"vm.info":        {"the storage, CPU and memory that a VM uses", hasFlag("r", "json", "xml", "dump")},
}

// reportGap tells the user and the platform of any gap in the answer of a command that has succeeded.
func reportGap(name string, args []string) error {
	if name == "object.collect" {
		name = "collect"
	}
	gap, ok := govcGaps[name]
	if !ok {
		return nil
	}
	// cli.Run keeps its flags to itself, so they are parsed again.
	set := flag.NewFlagSet(name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	_, ctx := flags.NewVirtualMachineFlag(context.Background())
	cli.Commands()[name].Register(ctx, set)
	if set.Parse(args) != nil {
		return nil //nolint:nilerr // The command succeeded, so it was asked for its help.
	}
	shown, err := gap.shown(ctx, set)
	if err != nil {
		return fmt.Errorf("find out whether the answer has %s: %w", gap.what, err)
	}
	if !shown {
		return nil
	}
	verb := record.RefusedLook
	// A script reads a whole object for any of its fields.
	if whole, _ := printsObjects(ctx, set); whole || name == "collect" {
		verb = record.Omitted
	}
	return remark(verb, fmt.Sprintf("govc %s: %s are not modelled", name, gap.what))
}

func always(context.Context, *flag.FlagSet) (bool, error) { return true, nil }

func hasFlag(names ...string) func(context.Context, *flag.FlagSet) (bool, error) {
	return func(_ context.Context, set *flag.FlagSet) (bool, error) {
		isSet := false
		set.Visit(func(f *flag.Flag) { isSet = isSet || slices.Contains(names, f.Name) && f.Value.String() == "true" })
		return isSet, nil
	}
}

var printsObjects = hasFlag("json", "xml", "dump")

// sizeProperty is a property that is a size or a use, or that has one within it.
var sizeProperty = regexp.MustCompile(`^(summary|info|guest)$|^(storage|layout|guest\.disk)|` +
	`^(summary|info)\.(storage|quickStats|capacity|freeSpace|uncommitted|total|effective|usage)`)

// collectsSizes looks at the operands: an object, and then its properties or none for all.
func collectsSizes(_ context.Context, set *flag.FlagSet) (bool, error) {
	return set.NArg() == 1 || set.NArg() > 1 && slices.ContainsFunc(set.Args()[1:], sizeProperty.MatchString), nil
}

func vmHasSnapshot(ctx context.Context, _ *flag.FlagSet) (bool, error) {
	chosen, _ := flags.NewVirtualMachineFlag(ctx)
	if err := chosen.Process(ctx); err != nil {
		return false, err
	}
	defer chosen.Logout(ctx) //nolint:errcheck // The command itself has succeeded.
	vm, err := chosen.VirtualMachine()
	if err != nil || vm == nil {
		return false, err
	}
	var state mo.VirtualMachine
	err = vm.Properties(ctx, vm.Reference(), []string{"snapshot"}, &state)
	return state.Snapshot != nil && len(state.Snapshot.RootSnapshotList) > 0, err
}
