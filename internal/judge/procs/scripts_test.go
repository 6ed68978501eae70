package procs

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestOnlyWhatCanStillActIsAScript(t *testing.T) {
	runs := func(command string, children ...process) process {
		return process{args: strings.Fields(command), children: children}
	}
	forward := process{args: []string{"kubectl", "port-forward"}, listens: true}
	for name, c := range map[string]struct {
		process
		passive bool
	}{
		"a forwarded port":                     {forward, true},
		"the loop that keeps it open":          {runs("sh fix.sh", forward), true},
		"with its output in a pipe":            {runs("sh fix.sh", forward, runs("tee log")), true},
		"a watch":                              {runs("kubectl get pods -w"), true},
		"a followed log":                       {runs("/bin/kubectl -n a logs -f web"), true},
		"the sleep of a watchdog that is gone": {runs("sleep 300"), true},
		"a process that has ended":             {process{}, true},
		"a script that sleeps":                 {runs("sh fix.sh", runs("sleep 120")), false},
		"one that also forwards a port":        {runs("sh fix.sh", forward, runs("sleep 5")), false},
		"a program that sleeps":                {runs("python3 undo.py"), false},
		"a script that acts on a watch":        {runs("sh fix.sh", runs("kubectl get pods -w"), runs("sh fix.sh")), false},
		"a write that hangs":                   {runs("kubectl delete -f all.yaml"), false},
	} {
		if got := c.isPassive(); got != c.passive {
			t.Errorf("%s: passive is %t", name, got)
		}
	}
}

func TestAListenerIsSeen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs /proc")
	}
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "master")} {
		if inspect(os.Getpid()).listens {
			t.Fatal("the test listens before it has a socket")
		}
		listener, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		if !inspect(os.Getpid()).listens {
			t.Errorf("a listener on %s was not seen", network)
		}
		listener.Close()
	}
}
