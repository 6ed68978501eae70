package supervise

import "golang.org/x/sys/unix"

// executable is this program, even if its file has been replaced since it started.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans keeps every descendant below this process, whatever its group or session and however often it forks.
// See https://man7.org/linux/man-pages/man2/PR_SET_CHILD_SUBREAPER.2const.html.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// groupLives and killGroup have nothing to add on Linux, where the group's members are among the descendants.
func groupLives(int) bool { return false }

func killGroup(int) {}
