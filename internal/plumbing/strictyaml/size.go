package strictyaml

import (
	"fmt"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Size is a number of bytes, such as 16Mi.
type Size int64

// validSize leaves out exponents, of which a large one takes minutes to work out.
var validSize = regexp.MustCompile(`^\d{1,12}$|^\d{1,6}(Ki|Mi|Gi|k|M|G)$`)

// UnmarshalText checks it as it is read.
func (s *Size) UnmarshalText(data []byte) error {
	if validSize.Match(data) {
		quantity := resource.MustParse(string(data))
		*s = Size(quantity.Value())
		if *s > 0 {
			return nil
		}
	}
	return fmt.Errorf("%q is not a size such as 16Mi", text.Clip(string(data), 80))
}

// MarshalText gives what UnmarshalText reads.
func (s Size) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(s), 10), nil }
