package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Seeds are written as 7, 1-10 or 1-3,7. They are also the value of a flag.
type Seeds []int64

const maxSeeds = 10000

var seedRange = regexp.MustCompile(`^([-+]?\d+)(?:\s*-\s*(-?\d+))?$`)

// UnmarshalText checks them as they are read.
func (s *Seeds) UnmarshalText(data []byte) error { return s.Set(string(data)) }

// Set adds seeds. One that is there already is not added again.
func (s *Seeds) Set(value string) error {
	for part := range strings.SplitSeq(value, ",") {
		first, last, ok := parseRange(strings.TrimSpace(part))
		if !ok {
			return fmt.Errorf("%q is not a whole number, or a rising range such as 1-10", part)
		}
		for seed := first; ; seed++ {
			if len(*s) == maxSeeds {
				return fmt.Errorf("%q makes more than %d seeds", part, maxSeeds)
			}
			if !slices.Contains(*s, seed) {
				*s = append(*s, seed)
			}
			if seed == last {
				break
			}
		}
	}
	return nil
}

func parseRange(text string) (first, last int64, ok bool) {
	match := seedRange.FindStringSubmatch(text)
	if match == nil {
		return 0, 0, false
	}
	if match[2] == "" {
		match[2] = match[1]
	}
	first, firstErr := strconv.ParseInt(match[1], 10, 64)
	last, lastErr := strconv.ParseInt(match[2], 10, 64)
	return first, last, firstErr == nil && lastErr == nil && first <= last
}

func (s *Seeds) String() string {
	words := make([]string, len(*s))
	for i, seed := range *s {
		words[i] = strconv.FormatInt(seed, 10)
	}
	return strings.Join(words, ",")
}

// Type names the value in a command's help.
func (*Seeds) Type() string { return "range" }
