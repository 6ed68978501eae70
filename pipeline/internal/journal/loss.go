package journal

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// DescribeLoss says what an earlier heal may have left half done, when no copy of its journal can be read.
func (s *Store) DescribeLoss(ctx context.Context) plan.Diagnosis {
	var parts, commands []string
	for _, damage := range s.Damaged {
		parts = append(parts, damage.Error())
	}
	var leftovers []action.Leftover
	err := s.inCluster(ctx, func(ctx context.Context, c client.Client) (err error) {
		leftovers, err = action.Leftovers(ctx, c)
		return err
	})
	for _, leftover := range leftovers {
		parts = append(parts, "an earlier heal left this: "+leftover.What)
		commands = append(commands, leftover.Undo.Commands(s.systems)...)
	}
	if err != nil {
		parts = append(parts, fmt.Sprintf("the cluster could not be searched for what heal left in it (%v)", err))
	}
	evidence := "no copy of heal's journal can be read: " + s.systems.Redact(strings.Join(parts, "; "))
	advice := "a plan that was cut short may have left the CSI controller at zero replicas, a webhook at failurePolicy Ignore, " +
		"vpxd or a monit job such as etcd stopped, or a permission on a VM. " +
		"The objects as they were before each change are in " + s.SavedDir() + " on the machine that healed"
	commands = append(commands, "relapse heal --abandon")
	return plan.Escalate("journal", evidence, advice, commands...).Of(format.HealUnfinished).Affecting("whatever that plan was repairing")
}
