package action

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// kinds has each action under its name in a journal. A name must never change. docs/heal.md gives the evidence that each needs.
var kinds = map[string]Action{
	// Kubernetes' objects.
	"scale":             Scale{},
	"roll-back":         RollBack{},
	"edit-configmap":    EditConfigMap{},
	"patch":             Patch{},
	"delete":            Delete{},
	"delete-pods":       EvictPods{},
	"delete-apiservice": DeleteAPIService{},
	"await-service":     AwaitService{},
	"await-rollout":     AwaitRollout{},
	"await-settled":     AwaitSettled{},
	"await-leaders":     AwaitLeaders{},

	// Webhooks.
	"set-policy":           SetPolicy{},
	"wake":                 Wake{},
	"replace-pods":         ReplacePods{},
	"delete-configuration": DeleteConfiguration{},
	"set-ca-bundle":        SetCABundle{},
	"exempt-leases":        ExemptLeases{},

	// vSphere.
	"replace-machine": ReplaceMachine{},
	"unregister":      Unregister{},
	"revoke":          Revoke{},
	"release":         Release{},
	"vpxd":            VPXD{},
	"await-nodes":     AwaitNodes{},
	"await-session":   AwaitSession{},

	// The control plane.
	"restart-static-pod": RestartStaticPod{},

	// etcd.
	"stop-member":       StopMember{},
	"restart-member":    RestartMember{},
	"await-member":      AwaitMember{},
	"snapshot":          Snapshot{},
	"compact":           Compact{},
	"defragment":        Defragment{},
	"disarm":            Disarm{},
	"renew-certificate": RenewCertificate{},

	// BOSH and NSX.
	"monit":            Monit{},
	"restart-cfgagent": RestartCfgAgent{},
	"set-mtu":          SetMTU{},
	"await-workers":    AwaitWorkers{},
	"run-errand":       RunErrand{},
}

// Stored is an Action in a journal.
type Stored struct{ Action }

type envelope struct {
	Kind string          `json:"kind"`
	With json.RawMessage `json:"with"`
}

// MarshalJSON writes the action's kind beside its fields.
func (s Stored) MarshalJSON() ([]byte, error) {
	fields, err := json.Marshal(s.Action)
	if err != nil {
		return nil, err
	}
	for kind, example := range kinds {
		if reflect.TypeOf(example) == reflect.TypeOf(s.Action) {
			return json.Marshal(envelope{kind, fields})
		}
	}
	return nil, fmt.Errorf("%T is not in the list of actions", s.Action)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (s *Stored) UnmarshalJSON(data []byte) error {
	var e envelope
	if err := json.Unmarshal(data, &e); err != nil {
		return err
	}
	example, known := kinds[e.Kind]
	if !known {
		return fmt.Errorf("there is no action %q", e.Kind)
	}
	value := reflect.New(reflect.TypeOf(example))
	if err := json.Unmarshal(e.With, value.Interface()); err != nil {
		return fmt.Errorf("action %s: %w", e.Kind, err)
	}
	s.Action = value.Elem().Interface().(Action)
	return nil
}
