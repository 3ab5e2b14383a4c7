package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/validate"
)

var rangeSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\d+)(?:\s*-\s*(\d+)(?:\s*:\s*(\d+))?)?$`) })

const arrayForm = "write numbers and ranges between commas, such as 7,10-20,100-200:5"

// SetArray gives the job one task for each number of an array such as
// "7,10-20,100-200:5", in that order. No number may appear twice.
func (j *Job) SetArray(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("the array is empty: " + arrayForm)
	}
	if strings.Count(text, ",") >= model.MaxRanges {
		return validate.ErrTooManyRanges
	}
	var ranges []*model.Range
	for part := range strings.SplitSeq(text, ",") {
		r, err := parseRange(strings.TrimSpace(part))
		if err != nil {
			return err
		}
		ranges = append(ranges, r)
	}
	if err := validate.Ranges(ranges); err != nil {
		return err
	}
	j.Spec.Ranges = ranges
	return nil
}

func parseRange(part string) (*model.Range, error) {
	if part == "" {
		return nil, errors.New("the array has an empty part: remove the extra comma")
	}
	fields := rangeSyntax().FindStringSubmatch(part)
	if fields == nil {
		return nil, fmt.Errorf("%.60q is not a number or a range: %s", part, arrayForm)
	}
	first, last, step := fields[1], cmp.Or(fields[2], fields[1]), cmp.Or(fields[3], "1")
	var numbers [3]uint64
	for i, digits := range []string{first, last, step} {
		var err error
		if numbers[i], err = strconv.ParseUint(digits, 10, 64); err != nil {
			return nil, fmt.Errorf("%.60q is past the limit: use numbers up to %d, and at most %s of them", part, uint64(math.MaxUint64), count(model.MaxTasks))
		}
	}
	return &model.Range{First: numbers[0], Last: numbers[1], Step: numbers[2]}, nil
}
