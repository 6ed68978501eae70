package strictyaml

import (
	"fmt"
	"time"
)

// Duration is a time above zero, such as 90s or 2m.
type Duration time.Duration

// UnmarshalText checks it as it is read.
func (d *Duration) UnmarshalText(data []byte) error {
	parsed, err := time.ParseDuration(string(data))
	*d = Duration(parsed)
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a time such as 90s or 2m", data)
	}
	return nil
}
