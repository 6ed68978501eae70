package controlplane

import (
	"fmt"
	"os"
	"strings"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiserver/pkg/server"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/self"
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
	ledger := &absent.Ledger{Dir: "private", Record: note}
	for trait := range strings.FieldsSeq(os.Getenv(self.Traits)) {
		ledger.Traits = append(ledger.Traits, absent.Trait(trait))
	}
	return ledger, nil
}

func warnOfAbsentObjects(s *server.GenericAPIServer, ledger *absent.Ledger) {
	s.Handler.GoRestfulContainer.Filter(func(request *restful.Request, response *restful.Response, chain *restful.FilterChain) {
		ledger.Warn(request.Request)
		chain.ProcessFilter(request, response)
	})
}
