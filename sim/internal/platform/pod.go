package platform

import (
	"context"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/relapse-harness/relapse/sim/internal/programs/images"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Pod runs an image's program as the process of a real container.
func Pod(image string, args []string) error {
	main, tag, ok := program.Find(images.All(), image)
	if !ok {
		return fmt.Errorf("no program is published as %s", image)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return program.InContainer(ctx, main, tag, args)
}
