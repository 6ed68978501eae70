package shell

// Watch has changed called for each file of the Memory's own that is closed after a write, or removed. The writer waits for it.
func (m *Memory) Watch(changed func(name string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers = append(m.watchers, changed)
}

// CanRemove is false for a mounted file that refuses to be removed.
func (m *Memory) CanRemove(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.nodes[name]
	return n == nil || n.mounted == nil || n.mounted.Remove != nil
}

func (m *Memory) notify(name string) {
	m.mu.Lock()
	watchers := m.watchers
	m.mu.Unlock()
	for _, changed := range watchers {
		changed(name)
	}
}
