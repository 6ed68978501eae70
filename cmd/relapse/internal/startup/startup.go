// Package startup shortens the initialisation of the linked packages, which each process of a run and each call of kubectl goes through.
//
// Go initialises packages in the order of their import paths, each as soon as its imports are ready. This one imports little and
// sorts before k8s.io, so it comes before the packages that it acts on.
package startup

import (
	"runtime/debug"

	"k8s.io/kubectl/pkg/util/i18n"
)

// gcPercent is what GOGC asked for.
var gcPercent int

func init() {
	// Nearly all that packages allocate at this point lives on, so collecting now would find nothing.
	gcPercent = debug.SetGCPercent(-1)
	// kubectl would unpack its translations in every process. Without them it speaks English.
	if err := i18n.SetLoadTranslationsFunc(func() error { return nil }); err != nil {
		panic("package startup was initialised too late: " + err.Error())
	}
}

// Done lets the garbage collector work again. main calls it first.
func Done() { debug.SetGCPercent(gcPercent) }
