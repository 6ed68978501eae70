package access

import "k8s.io/client-go/rest"

// Config is for a client of the caller's own. The cluster must have answered Ping.
func (s *Systems) Config() *rest.Config { return s.tuned() }
