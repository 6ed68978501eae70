package realnode

import (
	"path"
	"slices"
	"strings"
	"time"
)

// fileServer is the name under which the SFTP server runs.
const fileServer = "sftp-server"

// container is one that is running.
type container struct {
	id, sandbox          string
	namespace, pod, name string
	// static is the name of its static pod, without the node's.
	static  string
	started time.Time
}

// unitVerbs has the verb of a record for each of systemctl's.
var unitVerbs = map[string]string{
	"start": "start", "stop": "stop", "kill": "stop", "restart": "restart", "try-restart": "restart", "reload-or-restart": "restart",
	"enable": "enable", "disable": "disable", "mask": "disable",
}

// actsOf reads what a command asks of systemd or containerd, which do it outside the session.
func actsOf(argv []string, hasUnit func(string) bool, running func() []container) []Act {
	operands := operandsOf(argv)
	switch path.Base(argv[0]) {
	case "systemctl":
		return unitActs(operands, slices.Contains(argv, "--now"), hasUnit)
	case "crictl", "ctr":
		at := slices.IndexFunc(operands, func(word string) bool { return slices.Contains([]string{"stop", "stopp", "rm", "rmp", "kill"}, word) })
		if at < 0 {
			return nil
		}
		hasFlag := func(short rune, long string) bool {
			return slices.ContainsFunc(argv, func(arg string) bool {
				return arg == long || strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsRune(arg, short)
			})
		}
		// A container that is running is removed only by force.
		if strings.HasPrefix(operands[at], "rm") && !hasFlag('f', "--force") {
			return nil
		}
		return containerActs(operands[at+1:], hasFlag('a', "--all"), running())
	}
	return nil
}

func unitActs(operands []string, now bool, hasUnit func(string) bool) (acts []Act) {
	at := slices.IndexFunc(operands, func(word string) bool { return unitVerbs[word] != "" })
	if at < 0 {
		return nil
	}
	verb := unitVerbs[operands[at]]
	for _, unit := range operands[at+1:] {
		name := strings.TrimSuffix(unit, ".service")
		if !hasUnit(name) {
			continue
		}
		acts = append(acts, Act{verb, "service", name})
		if also := map[string]string{"enable": "start", "disable": "stop"}[verb]; now && also != "" {
			acts = append(acts, Act{also, "service", name})
		}
	}
	return acts
}

func containerActs(ids []string, all bool, running []container) (acts []Act) {
	// A shorter word is the value of a flag, such as a timeout.
	const shortestID = 4
	for _, c := range running {
		names := func(id string) bool {
			return len(id) >= shortestID && (strings.HasPrefix(c.id, id) || strings.HasPrefix(c.sandbox, id))
		}
		if all || slices.ContainsFunc(ids, names) {
			acts = append(acts, Act{"stop", "container", c.namespace + "/" + c.pod + "/" + c.name})
		}
	}
	return acts
}
