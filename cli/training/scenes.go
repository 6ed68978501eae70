package training

import (
	"slices"
	"sync"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// mostCommands bounds a scene, whose script may loop.
const mostCommands = 50

// sceneLog records what a demo shows in one run, so that the page can show it too.
type sceneLog struct {
	mu     sync.Mutex
	scenes []report.Scene
}

func (l *sceneLog) begin(title, why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scenes = append(l.scenes, report.Scene{At: time.Now().UTC(), Title: title, Why: why})
}

// addCommand adds to the scene that was begun last.
func (l *sceneLog) addCommand(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	scene := &l.scenes[len(l.scenes)-1]
	if len(scene.Commands) < mostCommands {
		scene.Commands = append(scene.Commands, line)
	}
}

// announce adds to the scene that was begun last what comes after it.
func (l *sceneLog) announce(next string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scenes[len(l.scenes)-1].Next = next
}

func (l *sceneLog) annotate(run *report.Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	run.Scenes = slices.Clone(l.scenes)
}
