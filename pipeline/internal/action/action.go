// Package action has every change that heal can make. Each is plain data, so that a journal can hold it,
// and each looks before it acts, so that taking it twice is safe.
package action

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Action is one change, or one wait.
type Action interface {
	// Needed checks the precondition. It is false if there is nothing to do, and the error is a Changed if acting would now be wrong.
	Needed(context.Context, *access.Systems) (bool, error)
	// Do gives each object to save before it changes it.
	Do(context.Context, *access.Systems, Save) error
	// Commands do the same by hand.
	Commands(*access.Systems) []string
}

// Goal is an action whose effect has to be waited for.
type Goal interface {
	Met(context.Context, *access.Systems) error
}

// Save keeps a copy of something as it is now, in JSON or YAML.
type Save func(name string, content []byte) error

// Changed says that the platform is no longer as the plan found it.
type Changed string

func (c Changed) Error() string { return string(c) }

// wait is the part of a Goal that changes nothing.
type wait struct{}

func (wait) Needed(context.Context, *access.Systems) (bool, error) { return false, nil }
func (wait) Do(context.Context, *access.Systems, Save) error       { return nil }
func (wait) Commands(*access.Systems) []string                     { return nil }

// kinds are the names in a journal, which must never change.
var kinds = map[string]Action{
	"scale": Scale{}, "roll-back": RollBack{}, "edit-configmap": EditConfigMap{}, "await-service": AwaitService{}, "await-settled": AwaitSettled{},
	"set-policy": SetPolicy{}, "wake": Wake{}, "replace-pods": ReplacePods{}, "delete-configuration": DeleteConfiguration{},
	"replace-machine": ReplaceMachine{}, "unregister": Unregister{}, "revoke": Revoke{}, "release": Release{}, "await-nodes": AwaitNodes{},
	"vpxd": VPXD{}, "monit": Monit{}, "stop-member": StopMember{}, "await-member": AwaitMember{},
	"restart-cfgagent": RestartCfgAgent{}, "set-mtu": SetMTU{}, "await-workers": AwaitWorkers{}, "run-errand": RunErrand{},
	"compact": Compact{}, "defragment": Defragment{}, "disarm": Disarm{}, "renew-certificate": RenewCertificate{},
	"set-ca-bundle": SetCABundle{}, "exempt-leases": ExemptLeases{}, "await-leaders": AwaitLeaders{},
	"delete-pods": DeletePods{}, "await-rollout": AwaitRollout{}, "delete-apiservice": DeleteAPIService{}, "await-session": AwaitSession{},
}

// Stored is an Action in a journal.
type Stored struct{ Action }

type envelope struct {
	Kind string          `json:"kind"`
	With json.RawMessage `json:"with"`
}

// MarshalJSON writes its kind beside its fields.
func (s Stored) MarshalJSON() ([]byte, error) {
	fields, err := json.Marshal(s.Action)
	for kind, example := range kinds {
		if err == nil && reflect.TypeOf(example) == reflect.TypeOf(s.Action) {
			return json.Marshal(envelope{kind, fields})
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("%T has no name", s.Action))
}

// UnmarshalJSON is its inverse.
func (s *Stored) UnmarshalJSON(data []byte) error {
	var e envelope
	if err := json.Unmarshal(data, &e); err != nil || kinds[e.Kind] == nil {
		return cmp.Or(err, fmt.Errorf("there is no action %q", e.Kind))
	}
	value := reflect.New(reflect.TypeOf(kinds[e.Kind]))
	err := json.Unmarshal(e.With, value.Interface())
	s.Action = value.Elem().Interface().(Action)
	return err
}
