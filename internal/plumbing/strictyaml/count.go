package strictyaml

import (
	"fmt"
	"strconv"
)

// Count is a whole number above zero. It is also the value of a flag.
type Count int

// UnmarshalText checks it as it is read.
func (c *Count) UnmarshalText(data []byte) error { return c.Set(string(data)) }

// Set checks it as it is read.
func (c *Count) Set(value string) error {
	n, err := strconv.Atoi(value)
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a whole number above 0", value)
	}
	*c = Count(n)
	return nil
}

func (c *Count) String() string { return strconv.Itoa(int(*c)) }

// Type names the value in a command's help.
func (*Count) Type() string { return "int" }
