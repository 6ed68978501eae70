package vcenter

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/vmware/govmomi/simulator"
)

var parentFolder = regexp.MustCompile(`[^.]\.\.[^\w.]`)

// reachesMachine names what in a call vcsim would carry out on the real machine, or returns nothing.
// Its datastores are real folders, and it backs a VM or a host with a real container if an option asks for that.
func reachesMachine(method *simulator.Method) string {
	// JSON shows each string of the call in one spelling, where XML has many.
	arguments, err := json.Marshal(method.Body)
	switch {
	case err != nil:
		return "this form of " + method.Name
	case method.This.Type == "HostDatastoreSystem" && isWrite(method):
		return "changing a host's datastores"
	case bytes.Contains(arguments, []byte(simulator.ContainerBackingOptionKey)):
		return "the option " + simulator.ContainerBackingOptionKey
	case parentFolder.Match(arguments):
		return "a path with .. in it"
	}
	return ""
}
