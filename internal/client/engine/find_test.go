package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// standIn is what an engine's command line says.
type standIn struct {
	version, info, endpoint string
	stopped, hasImage       bool
}

// install makes these the only engines on PATH.
func install(t *testing.T, engines map[Engine]standIn) {
	t.Helper()
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("KIND_EXPERIMENTAL_PROVIDER", "")
	for name, e := range engines {
		script := fmt.Sprintf(`#!/bin/sh
case $1 in
--version) echo '%s' ;;
ps) if %t; then echo 'Cannot connect to the daemon' >&2; exit 1; fi ;;
info) echo '%s' ;;
context) echo '%s' ;;
image) %t || [ -e "$0.pulled" ] ;;
pull) echo "$3" >"$0.pulled" ;;
esac`, e.version, e.stopped, cmp.Or(e.info, "{}"), e.endpoint, e.hasImage)
		if err := os.WriteFile(filepath.Join(bin, string(name)), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
}

func TestReady(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere every engine runs in a VM")
	}
	type engines = map[Engine]standIn
	ready := standIn{hasImage: true, endpoint: "unix:///var/run/docker.sock"}
	rootless := standIn{hasImage: true, info: `{"host": {"security": {"rootless": true}}}`}
	for name, test := range map[string]struct {
		engines engines
		want    string
	}{
		"both":                  {engines{Docker: ready, Podman: ready}, "docker"},
		"image only in Podman":  {engines{Docker: {}, Podman: ready}, "podman"},
		"Podman's docker":       {engines{Docker: {version: "podman version 5.4.2", hasImage: true}, Podman: ready}, "podman"},
		"Docker stopped":        {engines{Docker: {stopped: true}, Podman: ready}, "podman"},
		"Docker on a TCP port":  {engines{Docker: {hasImage: true, endpoint: "tcp://127.0.0.1:2375"}}, "docker"},
		"none":                  {engines{}, "the kind backend needs Docker or Podman"},
		"only a stopped Docker": {engines{Docker: {stopped: true}}, "docker is installed but does not answer"},
		"remote":                {engines{Docker: {endpoint: "ssh://me@builder.invalid"}}, "docker runs on builder.invalid"},
		"rootless Docker":       {engines{Docker: {info: `{"SecurityOptions": ["name=rootless"]}`}}, "docker is rootless"},
		"rootless Podman":       {engines{Podman: rootless}, "podman is rootless"},
		"no image":              {engines{Docker: {}, Podman: rootless}, "docker does not have the node image kindest/node:v1\nget it with"},
	} {
		t.Run(name, func(t *testing.T) {
			install(t, test.engines)
			e, err := Ready(t.Context(), "kindest/node:v1")
			if string(e) != test.want && (err == nil || !strings.Contains(test.want, " ") || !strings.HasPrefix(err.Error(), test.want)) {
				t.Errorf("got %q and %v, want %q", e, err, test.want)
			}
		})
	}
}

func TestPodmanPullsFromANamedRegistry(t *testing.T) {
	install(t, map[Engine]standIn{Podman: {}})
	_, err := Ready(t.Context(), "kindest/node:v1")
	missing, ok := errors.AsType[MissingImage](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	if err := missing.Pull(t.Context(), io.Discard); err != nil {
		t.Fatal(err)
	}
	pulled, _ := os.ReadFile(filepath.Join(os.Getenv("PATH"), "podman.pulled"))
	if string(pulled) != "docker.io/kindest/node:v1\n" {
		t.Errorf("it pulled %q", pulled)
	}
}
