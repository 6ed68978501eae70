package tools

import (
	"context"
	"flag"
	"fmt"
	"io"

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
	"datastore.info": {"a datastore's capacity and free space", func(context.Context, *flag.FlagSet) (bool, error) { return true, nil }},
	"datastore.ls":   {"the sizes of a datastore's files", hasFlag("l")},
	"device.info":    {"the delta and the parent of a disk under a snapshot", vmHasSnapshot},
	"snapshot.tree":  {"the sizes of snapshots", hasFlag("s")},
	"vm.info":        {"the storage, CPU and memory that a VM uses", hasFlag("r")},
}

// reportGap tells the platform of any gap in the answer of a command that has succeeded.
func reportGap(name string, args []string) error {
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
	if err == nil && shown {
		err = tellPlatform(record.RefusedLook, fmt.Sprintf("govc %s: %s are not modelled", name, gap.what))
	}
	if err != nil {
		return fmt.Errorf("tell the run that %s are not modelled: %w", gap.what, err)
	}
	return nil
}

func hasFlag(name string) func(context.Context, *flag.FlagSet) (bool, error) {
	return func(_ context.Context, set *flag.FlagSet) (bool, error) {
		return set.Lookup(name).Value.String() == "true", nil
	}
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
