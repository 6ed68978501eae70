// Package exit lets a command choose its exit code. A plain error is bad usage.
package exit

import "strconv"

// The exit codes.
const (
	Failed       = 1
	Usage        = 2
	Inconclusive = 3
	Interrupted  = 130
)

// Error ends the program with Code, and prints Err if there is one.
type Error struct {
	Code int
	Err  error
	// Final keeps the code even after an interrupt, which came when the work was done.
	Final bool
}

func (e Error) Error() string {
	if e.Err == nil {
		return "exit status " + strconv.Itoa(e.Code)
	}
	return e.Err.Error()
}

// With is nil for code 0.
func With(code int) error {
	if code == 0 {
		return nil
	}
	return Error{Code: code}
}
