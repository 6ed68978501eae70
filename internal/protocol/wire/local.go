package wire

import corev1 "k8s.io/api/core/v1"

// Local is what a site file adds to the platform.
type Local struct {
	Images   []ImageRule
	Commands []CannedCommand
	// Load are images for kind's nodes: names in the local engine, or absolute paths of archives.
	Load []string
	// Nodes stand for those of a capture, beside the scenario's.
	Nodes []corev1.Node
	// Pods is about how many run on those.
	Pods int
}

// ImageRule says what runs for an image on the embedded backend. One of Program, Succeeds and Command is set.
type ImageRule struct {
	// Image is a name in which * stands for any text. Without a tag it matches every tag.
	Image string
	// Program is one of relapse's own, as in vault-k8s:1.7.0.
	Program string
	// Succeeds makes the container exit with 0 at once.
	Succeeds bool
	// Command is a program of this machine with its first arguments. It is started in Dir.
	Command []string
	Dir     string
	// Env has the user's PATH for Command, since the platform's process does not inherit it.
	Env []string
}

// CannedCommand is a fixed answer for a site's own tool on the simulated hosts.
type CannedCommand struct {
	Name string
	// Host is a name in which * stands for any text. Every host has the command if it is empty.
	Host string
	// Args are the first arguments that the answer is for.
	Args   []string
	Output string
	Status int
}
