package jobconf

import (
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	mapred   = "org.apache.hadoop.mapred."
	lib      = mapred + "lib."
	hadoopIO = "org.apache.hadoop.io."
)

// The classes that the submitter names.
const (
	TextInputFormat  = mapred + "TextInputFormat"
	TextOutputFormat = mapred + "TextOutputFormat"
	LazyOutput       = lib + "LazyOutputFormat"
)

// class returns what the class that a setting names means to Drover, and refuses one
// that is not known. An unset class means the zero value.
func class[T any](s *Settings, key, role string, known map[string]T) T {
	name := s.trimmed(key)
	meaning, ok := known[name]
	if !ok {
		meaning, ok = known[mapred+name]
	}
	if !ok && name != "" {
		advice := "leave it out"
		if len(known) > 0 {
			advice = "it has " + strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		}
		s.fail("the %s %.200q, in %s, is a Java class that Drover does not have: %s", role, name, describe(key), advice)
	}
	return meaning
}

// writables are the key and value types that a job may name. Under streaming, Hadoop either
// ignores them or fails the job, so they change no output.
var writables = []string{
	hadoopIO + "Text", hadoopIO + "LongWritable", hadoopIO + "IntWritable", hadoopIO + "NullWritable", hadoopIO + "BytesWritable",
}

// plainClasses are the settings that may name only a class that changes nothing.
var plainClasses = []struct {
	key, role string
	allowed   []string
}{
	{MapperClass, "mapper", []string{lib + "IdentityMapper"}},
	{CombinerClass, "combiner", []string{lib + "IdentityReducer"}},
	{ReducerClass, "reducer", []string{lib + "IdentityReducer"}},
	{LazyOutputFormat, "output format", []string{TextOutputFormat}},
	{RecordReaderClass, "record reader", nil},
	{"mapred.map.runner.class", "map runner", []string{mapred + "MapRunner"}},
	{"mapred.output.committer.class", "output committer", []string{mapred + "FileOutputCommitter"}},
	{"mapreduce.input.pathFilter.class", "path filter", nil},
	{"mapreduce.job.output.group.comparator.class", "grouping comparator", nil},
	{"mapreduce.job.combiner.group.comparator.class", "grouping comparator", nil},
	{"mapreduce.job.inputformat.class", "input format", nil},
	{"mapreduce.job.outputformat.class", "output format", nil},
	{"mapreduce.job.map.class", "mapper", nil},
	{"mapreduce.job.combine.class", "combiner", nil},
	{"mapreduce.job.reduce.class", "reducer", nil},
	{"mapreduce.job.partitioner.class", "partitioner", nil},
	{"mapreduce.job.output.key.class", "key type", writables},
	{"mapreduce.job.output.value.class", "value type", writables},
	{"mapreduce.map.output.key.class", "key type", writables},
	{"mapreduce.map.output.value.class", "value type", writables},
	{"stream.io.identifier.resolver.class", "resolver", []string{"org.apache.hadoop.streaming.io.IdentifierResolver"}},
}

// refuseUnsupported refuses the settings that would change a job's output on Hadoop,
// and that no field of a Plan can express.
func (s *Settings) refuseUnsupported() {
	for _, c := range plainClasses {
		known := map[string]bool{}
		for _, name := range c.allowed {
			known[name] = true
		}
		class(s, c.key, c.role, known)
	}
	for _, key := range []string{"mapreduce.map.skip.maxrecords", "mapreduce.reduce.skip.maxgroups"} {
		if s.Int(key, 0, math.MinInt64, math.MaxInt64) > 0 {
			s.refuse(key, "Drover does not skip bad records, so have the command pass over them")
		}
	}
	if key := "mapreduce.input.linerecordreader.line.maxlength"; s.Int(key, math.MaxInt32, 0, math.MaxInt32) < math.MaxInt32 {
		s.refuse(key, "Drover does not drop long lines, so have the mapper pass over them")
	}
	if key := "mapreduce.fileoutputcommitter.marksuccessfuljobs"; !s.Bool(key, true) {
		s.refuse(key, "Drover always writes _SUCCESS, so leave this out")
	}
}
