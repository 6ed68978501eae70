package controlplane

import (
	"fmt"
	"os"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiserver/pkg/server"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/sim/internal/cluster/absent"
)

// newLedger adds to the platform's own records, which are in the working directory.
func newLedger() (*absent.Ledger, error) {
	note, err := record.Open(".", func(err error) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(self.Crashed)
	})
	if err != nil {
		return nil, fmt.Errorf("open the run's records: %w", err)
	}
	distribution := site.Distribution(os.Getenv(self.Distribution))
	return &absent.Ledger{Distribution: distribution, VSphere: os.Getenv(self.VSphere) == "true", Dir: "private", Record: note}, nil
}

func warnOfAbsentObjects(s *server.GenericAPIServer, ledger *absent.Ledger) {
	s.Handler.GoRestfulContainer.Filter(func(request *restful.Request, response *restful.Response, chain *restful.FilterChain) {
		ledger.Warn(request.Request)
		chain.ProcessFilter(request, response)
	})
}
