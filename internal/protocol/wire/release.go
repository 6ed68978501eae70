package wire

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Minor is a minor release of Kubernetes: 34 stands for 1.34.
type Minor int

var validMinor = regexp.MustCompile(`^1\.(\d{1,3})$`)

// UnmarshalText checks it as it is read.
func (m *Minor) UnmarshalText(data []byte) error {
	match := validMinor.FindSubmatch(data)
	if match == nil {
		return fmt.Errorf("%q is not a release of Kubernetes such as 1.34", text.Clip(string(data), 80))
	}
	minor, err := strconv.Atoi(string(match[1]))
	*m = Minor(minor)
	return err
}

// MarshalText gives what UnmarshalText reads.
func (m Minor) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (m Minor) String() string { return "1." + strconv.Itoa(int(m)) }
