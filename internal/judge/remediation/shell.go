package remediation

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/google/renameio/v2"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// This file points a shell that relapse did not start at a platform. Such a shell outlives the platform.

// nowhere is an address at which nothing can listen.
const nowhere = "http://127.0.0.1:0"

const refusingTool = `#!/bin/sh
echo "${0##*/}: this shell belongs to a relapse platform that is not up. Open another shell to reach real systems." >&2
exit 255
`

// Disconnect is the shell commands that point a shell at no platform at all. They come before those of Connect, so that
// the shell falls back on them, and not on the user's real systems, when the platform is gone or never came.
func Disconnect() (script string, err error) {
	var lines strings.Builder
	kept := inherited(os.Environ(), "")
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.Contains(kept, entry) && validKey.MatchString(name) {
			fmt.Fprintln(&lines, "unset", name)
		}
	}
	// With no kubeconfig, kubectl would try localhost:8080, where a kubectl proxy may be listening.
	fmt.Fprintf(&lines, "export KUBECONFIG=%s\nexport KUBERNETES_MASTER=%s\nexport ETCDCTL_ENDPOINTS=%[2]s\n", os.DevNull, nowhere)
	folder, err := writeRefusingTools()
	if err != nil {
		return lines.String(), fmt.Errorf("write the stand-ins for ssh: %w", err)
	}
	fmt.Fprintf(&lines, "export PATH=%s:\"$PATH\"\n", shellescape.Quote(folder))
	// bash remembers where it found each tool, and the platform's own go with it.
	lines.WriteString(`if [ -n "${BASH_VERSION-}" ]; then shopt -s checkhash; fi` + "\n")
	return lines.String(), nil
}

// writeRefusingTools returns a folder that outlasts every run. Only a user with no cache gets a new one each time.
func writeRefusingTools() (folder string, err error) {
	write := func() (err error) {
		for _, name := range standInTools {
			err = errors.Join(err, renameio.WriteFile(filepath.Join(folder, name), []byte(refusingTool), 0o700, renameio.WithTempDir(folder)))
		}
		return err
	}
	if cache, err := os.UserCacheDir(); err == nil {
		folder = filepath.Join(cache, "relapse", self.RefusingTools)
		if os.MkdirAll(folder, 0o700) == nil && write() == nil {
			return folder, nil
		}
	}
	if folder, err = os.MkdirTemp("", "relapse-"+self.RefusingTools+"-"); err != nil {
		return "", err
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return "", err
	}
	return folder, write()
}

// Connect is the shell commands that give a disconnected shell the remediation's environment, and these further variables.
func Connect(c Config, more ...string) (string, error) {
	variables, err := prepare(c)
	if err != nil {
		return "", fmt.Errorf("prepare the remediation's environment: %w", err)
	}
	var script strings.Builder
	for _, entry := range slices.Concat(variables, more) {
		name, value, _ := strings.Cut(entry, "=")
		word := shellescape.Quote(value)
		if name == "PATH" {
			first, last := c.toolFolders()
			word = shellescape.Quote(first) + `:"$PATH":` + shellescape.Quote(last)
		}
		fmt.Fprintf(&script, "export %s=%s\n", name, word)
	}
	return script.String(), nil
}

// WriteScript stores the environment as a file for a shell to source.
func WriteScript(c Config) (path string, err error) {
	disconnect, err := Disconnect()
	if err != nil {
		return "", err
	}
	connect, err := Connect(c)
	if err != nil {
		return "", err
	}
	path = filepath.Join(c.Dir, "env.sh")
	return path, os.WriteFile(path, []byte(disconnect+connect), 0o600)
}
