package shell

// Watch has changed called for each file of the Memory's own that is closed after a write, or removed. The writer waits for it.
func (m *Memory) Watch(changed func(name string)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers = append(m.watchers, changed)
}

func (m *Memory) notify(name string) {
	m.mu.Lock()
	watchers := m.watchers
	m.mu.Unlock()
	for _, changed := range watchers {
		changed(name)
	}
}
