package jobconf

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/fsm/model"
)

// A Place holds the paths that a task reads and writes, in the form that its command is shown.
type Place struct {
	// A reduce has no input file.
	InputFile     string
	Start, Length int64
	// What a command leaves in WorkOutputDir is published in OutputDir.
	WorkOutputDir, OutputDir string
}

// Environment returns the KEY=VALUE variables that Hadoop gives an attempt at a map or
// a reduce: every setting, and what is known of the job and the task, under their old
// and new names. The spec must have passed Compile.
func Environment(spec *model.JobSpec, attempt model.AttemptID, task Place) []string {
	mr := spec.GetMapReduce()
	s := Parse(mr.GetSettings())
	role, position := spec.Role(attempt.Task.Index)
	name := spec.HadoopName(attempt)
	facts := map[string]any{
		"mapreduce.job.id":          attempt.Task.Job,
		JobName:                     cmp.Or(s.Get(JobName), spec.GetName()),
		Maps:                        spec.Maps(),
		Reduces:                     mr.GetReduces(),
		MapAttempts:                 spec.GetRetries() + 1,
		ReduceAttempts:              mr.GetReduceRetries() + 1,
		"mapreduce.task.id":         "task" + name[len("attempt"):strings.LastIndex(name, "_")],
		"mapreduce.task.attempt.id": name,
		"mapreduce.task.partition":  position,
		"mapreduce.task.ismap":      role == model.Map,
		"mapreduce.task.output.dir": task.WorkOutputDir,
		"mapreduce.output.fileoutputformat.outputdir": task.OutputDir,
	}
	if role == model.Map {
		facts["mapreduce.map.input.file"] = task.InputFile
		facts["mapreduce.map.input.start"] = task.Start
		facts["mapreduce.map.input.length"] = task.Length
	}

	values := s.childEnvironment(role)
	export := func(key, value string) {
		for _, name := range Variables(key) {
			values[name] = value
		}
	}
	limit := s.truncateLimit()
	for _, key := range s.Keys() {
		value := s.Get(key)
		if limit >= 0 {
			value = fmt.Sprintf("%.*s", limit, value)
		}
		export(key, value)
	}
	for key, fact := range facts {
		export(key, fmt.Sprint(fact))
	}

	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, name+"="+values[name])
	}
	return pairs
}

// truncateLimit is how many characters of a setting are exported, if it is not negative.
func (s *Settings) truncateLimit() int {
	return int(min(s.Int("stream.jobconf.truncate.limit", -1, math.MinInt32, math.MaxInt32), maxSettingBytes))
}

// A comma ends a value only where the next variable begins.
var childVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|,)\s*([A-Za-z_]\w*)=`) })

// childEnvironment returns the variables of mapreduce.map.env or mapreduce.reduce.env,
// which hold A=1,B=2, and of the settings below them, which hold one each.
func (s *Settings) childEnvironment(role model.Role) map[string]string {
	own := "mapreduce.map.env"
	if role == model.Reduce {
		own = "mapreduce.reduce.env"
	}
	values := map[string]string{}
	add := func(key, name, value string) {
		if strings.Contains(value, "$") {
			s.refuse(key, "Drover does not expand a tracker's variables, so give the whole value, or use -cmdenv")
		}
		values[name] = value
	}
	key := own
	if s.Get(key) == "" {
		key = "mapred.child.env"
	}
	list := s.Get(key)
	for _, at := range slices.Backward(childVariable().FindAllStringSubmatchIndex(list, -1)) {
		if _, repeated := values[list[at[2]:at[3]]]; !repeated {
			add(key, list[at[2]:at[3]], list[at[1]:])
		}
		list = list[:at[0]]
	}
	for _, key := range s.Keys() {
		if name, ok := strings.CutPrefix(key, own+"."); ok && name != "" {
			add(key, name, s.Get(key))
		}
	}
	return values
}
