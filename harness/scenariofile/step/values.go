package step

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Name is lower-case letters, digits and hyphens.
type Name string

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$`)

// UnmarshalText checks it as it is read.
func (n *Name) UnmarshalText(data []byte) error {
	*n = Name(data)
	if !validName.Match(data) {
		return fmt.Errorf("%q is not a name: use 3 to 63 lower-case letters, digits and hyphens", text.Clip(string(data), 80))
	}
	return nil
}

// Prose is words for a person, on one line.
type Prose string

// UnmarshalText joins its lines, and refuses what a terminal would obey.
func (p *Prose) UnmarshalText(data []byte) error {
	*p = Prose(strings.Join(strings.Fields(string(data)), " "))
	if strings.ContainsFunc(string(*p), unicode.IsControl) {
		return fmt.Errorf("%q holds a control character", text.Clip(string(*p), 80))
	}
	return nil
}

// Key is NAMESPACE/NAME.
type Key string

// UnmarshalText checks it as it is read.
func (k *Key) UnmarshalText(data []byte) error {
	*k = Key(data)
	if k.Object().Namespace == "" || k.Object().Name == "" || strings.Count(string(data), "/") != 1 {
		return fmt.Errorf("%q is not NAMESPACE/NAME", text.Clip(string(data), 80))
	}
	return nil
}

// Object splits it.
func (k Key) Object() client.ObjectKey {
	namespace, name, _ := strings.Cut(string(k), "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

// OneOf refuses a value that is not among the valid ones.
func OneOf(what, value string, valid ...string) error {
	if slices.Contains(valid, value) {
		return nil
	}
	return text.Unknown(what, value, valid)
}
