package streamjob

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/jobspec"
)

const (
	priorityKey    = "mapreduce.job.priority"
	mapLimitKey    = "mapreduce.job.running.map.limit"
	reduceLimitKey = "mapreduce.job.running.reduce.limit"
)

// setScheduling reads the settings that say when tasks run. The job must have its reduces.
func (c *Command) setScheduling(_ options, conf *configuration) error {
	s := conf.public
	c.spec.Speculate = s.Bool("mapreduce.map.speculative", true)
	c.spec.MapReduce.SpeculateReduces = s.Bool("mapreduce.reduce.speculative", true)

	controls := &model.Controls{MaxRunning: c.maxRunning(s)}
	if text := strings.TrimSpace(s.Get(priorityKey)); text != "" {
		priority, err := parsePriority(text)
		if err != nil {
			return fmt.Errorf("%s cannot be %.200q: %w", priorityKey, text, err)
		}
		controls.Priority = &priority
	}
	if proto.Size(controls) > 0 {
		c.spec.Controls = controls
	}
	return s.Err()
}

// parsePriority also takes YARN's numbers: 0 is the default, and 1 to 5 are VERY_LOW to
// VERY_HIGH.
func parsePriority(text string) (model.Priority, error) {
	switch n, err := strconv.Atoi(text); {
	case strings.EqualFold(text, "default"), err == nil && n == 0:
		return model.Priority_NORMAL, nil
	case err == nil:
		return model.Priority_VERY_LOW + model.Priority(min(max(n, 1), 5)-1), nil
	default:
		return jobspec.ParsePriority(text)
	}
}

// maxRunning turns Hadoop's two limits, on running maps and on running reduces, into the job's
// one. That serves for both, since reduces run only when the maps are done. If no single limit
// would have the same effect as the two, it warns, and returns nil.
func (c *Command) maxRunning(s *jobconf.Settings) *uint32 {
	const none = math.MaxInt32
	limit := func(key string) uint32 {
		if n := s.Int(key, 0, math.MinInt32, math.MaxInt32); n > 0 {
			return uint32(n)
		}
		return none
	}
	mapLimit, reduces := limit(mapLimitKey), c.spec.MapReduce.Reduces
	if min(mapLimit, reduces) != min(limit(reduceLimitKey), reduces) {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s and %s have no effect, since they differ and a job has one limit: give both the same, or use --max-running", mapLimitKey, reduceLimitKey))
		return nil
	} else if mapLimit == none {
		return nil
	}
	return &mapLimit
}
