package kind

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/client/engine"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/backend"
)

// standIn is Docker's command line. Its containers are plain processes, and its gateway is a second loopback address.
const standIn = `#!/bin/bash
echo "$1 $2" >>"$CALLS"
case "$1 $2" in
"info --format") echo "{\"OperatingSystem\": \"$SYSTEM\"}" ;;
"network inspect") echo 127.0.0.2 ;;
"image inspect") [ "$4" = shop:1 ] || { echo "No such image: $4" >&2; exit 1; } ;;
"save --platform") [ -z "$OLD" ] || { echo "unknown flag: --platform" >&2; exit 125; } ;;
"run --rm")
	folder=${7%%:*}
	case $MOUNT in
	empty) folder=/nonexistent ;;
	denied) printf 'Mounts denied:\nThe path %s is not shared.\n\nRun docker run --help\n' "$folder" >&2; exit 125 ;;
	esac
	getent() { [ "$2" = host.docker.internal ] && [ -n "$RESOLVES" ] && echo "$RESOLVES STREAM $2"; }
	export -f getent
	if [ -n "$FIREWALL" ]; then
		timeout() { false; }
		export -f timeout
	fi
	exec bash -c "${12}" "${13}" "${14}" "${15}" "$folder" ;;
esac
`

func TestNewWorksOrSaysWhatToDo(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in needs Linux's loopback range and its timeout command")
	}
	for name, test := range map[string]struct {
		env           map[string]string
		load          []string
		host, refusal string
	}{
		"Docker on Linux": {load: []string{"shop:1"}, host: "127.0.0.2"},
		"Docker Desktop":  {env: map[string]string{"SYSTEM": "Docker Desktop", "RESOLVES": "127.0.0.1"}, host: "127.0.0.1"},
		"no host name":    {env: map[string]string{"SYSTEM": "Docker Desktop"}, refusal: "cannot resolve host.docker.internal"},
		"ufw":             {env: map[string]string{"FIREWALL": "drops"}, refusal: "sudo ufw allow from 172.16.0.0/12"},
		"Snap":            {env: map[string]string{"MOUNT": "empty"}, refusal: "set TMPDIR"},
		"unshared folder": {env: map[string]string{"MOUNT": "denied"}, refusal: "set TMPDIR"},
		"missing image":   {load: []string{"shop:2"}, refusal: "No such image: shop:2"},
		"missing archive": {load: []string{"/nonexistent.tar"}, refusal: "find the image /nonexistent.tar"},
	} {
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			if err := os.WriteFile(filepath.Join(bin, "docker"), []byte(standIn), 0o700); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
			t.Setenv("CALLS", filepath.Join(bin, "calls"))
			for key, value := range test.env {
				t.Setenv(key, value)
			}
			config := backend.Config{Dir: t.TempDir(), Local: wire.Local{Load: test.load}, Log: func(string) io.Writer { return t.Output() }}
			c, err := New(t.Context(), config, engine.Docker, "node")
			if test.refusal == "" {
				if err != nil || c.Host() != test.host {
					t.Fatalf("got %+v and %v, want the host %s", c, err, test.host)
				}
				return
			}
			if err == nil || !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("got %v, want %q", err, test.refusal)
			}
			calls, _ := os.ReadFile(filepath.Join(bin, "calls"))
			if strings.Count(string(calls), "network create") != strings.Count(string(calls), "network rm") {
				t.Errorf("a network was left behind:\n%s", calls)
			}
		})
	}
}

func TestDockerSavesOnlyTheNodesPlatformIfItCan(t *testing.T) {
	for old, want := range map[string]string{"": "save --platform\n", "yes": "save --platform\nsave --output\n"} {
		bin := t.TempDir()
		if err := os.WriteFile(filepath.Join(bin, "docker"), []byte(standIn), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
		t.Setenv("CALLS", filepath.Join(bin, "calls"))
		t.Setenv("OLD", old)
		err := (&Cluster{engine: engine.Docker}).save(t.Context(), "shop:1", "shop.tar")
		if calls, _ := os.ReadFile(filepath.Join(bin, "calls")); err != nil || string(calls) != want {
			t.Errorf("got %q and %v, want %q", calls, err, want)
		}
	}
}

func TestTheControlPlaneOpensItsMetricsOnlyWhenAsked(t *testing.T) {
	for metrics, want := range map[bool]int{false: 0, true: 2} {
		config := (&Cluster{Config: backend.Config{Metrics: metrics}}).config(nil)
		for _, patch := range config.KubeadmConfigPatches {
			if _, err := yaml.YAMLToJSONStrict([]byte(patch)); err != nil {
				t.Errorf("%v in\n%s", err, patch)
			}
		}
		if got := strings.Count(strings.Join(config.KubeadmConfigPatches, ""), "bind-address: 0.0.0.0"); got != want {
			t.Errorf("with metrics %t, %d components listen beyond loopback, want %d", metrics, got, want)
		}
	}
}
