package shell

import (
	"maps"
	"path"
	"strings"
)

// This file has the other file systems that appear within a Memory.

// Unshare has the same files, like a new mount namespace: what is attached to it does not show in the original.
func (m *Memory) Unshare() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Memory{m.tree, maps.Clone(m.attached)}
}

// Attach makes another FS appear at a path.
func (m *Memory) Attach(at string, volume FS) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at = path.Clean("/" + at)
	_ = m.mkdir(at) // The volume hides whatever is there.
	m.attached[at] = volume
}

// AttachPrefix has another FS hold the entries of one directory whose paths begin with prefix. Unlike a mount point, each can be removed.
func (m *Memory) AttachPrefix(prefix string, siblings FS) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prefix, m.siblings = prefix, siblings
}

// Detach undoes Attach. The directory stays.
func (m *Memory) Detach(at string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.attached, at)
}

// volume finds the attached FS that has a name, if any, and the name within it.
func (m *Memory) volume(name string) (FS, string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at := name; at != "/" && at != "."; at = path.Dir(at) {
		if volume := m.attached[at]; volume != nil {
			return volume, path.Clean("/" + name[len(at):])
		}
	}
	if m.siblings != nil && strings.HasPrefix(name, m.prefix) {
		return m.siblings, name[len(path.Dir(m.prefix)):]
	}
	return nil, ""
}
