package jobconf

import "strings"

// The settings that the submitter and this package both use, under their new names.
// The classes of the interface that streaming uses never got new ones.
const (
	JobName           = "mapreduce.job.name"
	Maps              = "mapreduce.job.maps"
	Reduces           = "mapreduce.job.reduces"
	MapAttempts       = "mapreduce.map.maxattempts"
	ReduceAttempts    = "mapreduce.reduce.maxattempts"
	InputFormat       = "mapred.input.format.class"
	OutputFormat      = "mapred.output.format.class"
	LazyOutputFormat  = "mapreduce.output.lazyoutputformat.outputformat"
	PartitionerClass  = "mapred.partitioner.class"
	MapperClass       = "mapred.mapper.class"
	CombinerClass     = "mapred.combiner.class"
	ReducerClass      = "mapred.reducer.class"
	RecordReaderClass = "stream.recordreader.class"
)

// newNames gives each old name of a setting its new one.
var newNames = map[string]string{
	"fs.default.name":       "fs.defaultFS",
	"dfs.block.size":        "dfs.blocksize",
	"user.name":             "mapreduce.job.user.name",
	"job.local.dir":         "mapreduce.job.local.dir",
	"mapred.job.tracker":    "mapreduce.jobtracker.address",
	"mapred.jar":            "mapreduce.job.jar",
	"mapred.job.id":         "mapreduce.job.id",
	"mapred.job.name":       JobName,
	"mapred.job.priority":   "mapreduce.job.priority",
	"mapred.job.queue.name": "mapreduce.job.queuename",
	"mapred.working.dir":    "mapreduce.job.working.dir",
	"mapred.map.tasks":      Maps,
	"mapred.reduce.tasks":   Reduces,
	"mapred.cache.files":    "mapreduce.job.cache.files",
	"mapred.cache.archives": "mapreduce.job.cache.archives",
	"mapred.create.symlink": "mapreduce.job.cache.symlink.create",

	"mapred.input.dir":                     "mapreduce.input.fileinputformat.inputdir",
	"mapred.input.dir.recursive":           "mapreduce.input.fileinputformat.input.dir.recursive",
	"mapred.input.pathFilter.class":        "mapreduce.input.pathFilter.class",
	"mapred.min.split.size":                "mapreduce.input.fileinputformat.split.minsize",
	"mapred.max.split.size":                "mapreduce.input.fileinputformat.split.maxsize",
	"mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
	"mapred.linerecordreader.maxlength":    "mapreduce.input.linerecordreader.line.maxlength",
	"key.value.separator.in.input.line":    "mapreduce.input.keyvaluelinerecordreader.key.value.separator",

	"map.output.key.field.separator":      "mapreduce.map.output.key.field.separator",
	"mapred.text.key.comparator.options":  "mapreduce.partition.keycomparator.options",
	"mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
	"mapred.output.key.comparator.class":  "mapreduce.job.output.key.comparator.class",
	"mapred.output.value.groupfn.class":   "mapreduce.job.output.group.comparator.class",
	"mapred.output.key.class":             "mapreduce.job.output.key.class",
	"mapred.output.value.class":           "mapreduce.job.output.value.class",
	"mapred.mapoutput.key.class":          "mapreduce.map.output.key.class",
	"mapred.mapoutput.value.class":        "mapreduce.map.output.value.class",
	"mapreduce.inputformat.class":         "mapreduce.job.inputformat.class",
	"mapreduce.outputformat.class":        "mapreduce.job.outputformat.class",
	"mapreduce.map.class":                 "mapreduce.job.map.class",
	"mapreduce.combine.class":             "mapreduce.job.combine.class",
	"mapreduce.reduce.class":              "mapreduce.job.reduce.class",
	"mapreduce.partitioner.class":         "mapreduce.job.partitioner.class",

	"io.sort.mb":                             "mapreduce.task.io.sort.mb",
	"io.sort.factor":                         "mapreduce.task.io.sort.factor",
	"io.sort.spill.percent":                  "mapreduce.map.sort.spill.percent",
	"min.num.spills.for.combine":             "mapreduce.map.combine.minspills",
	"mapred.compress.map.output":             "mapreduce.map.output.compress",
	"mapred.map.output.compression.codec":    "mapreduce.map.output.compress.codec",
	"mapred.reduce.parallel.copies":          "mapreduce.reduce.shuffle.parallelcopies",
	"mapred.reduce.slowstart.completed.maps": "mapreduce.job.reduce.slowstart.completedmaps",

	"mapred.output.dir":                 "mapreduce.output.fileoutputformat.outputdir",
	"mapred.output.compress":            "mapreduce.output.fileoutputformat.compress",
	"mapred.output.compression.codec":   "mapreduce.output.fileoutputformat.compress.codec",
	"mapred.output.compression.type":    "mapreduce.output.fileoutputformat.compress.type",
	"mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
	"mapred.lazy.output.format":         LazyOutputFormat,

	"mapred.map.max.attempts":                   MapAttempts,
	"mapred.reduce.max.attempts":                ReduceAttempts,
	"mapred.max.map.failures.percent":           "mapreduce.map.failures.maxpercent",
	"mapred.max.reduce.failures.percent":        "mapreduce.reduce.failures.maxpercent",
	"mapred.max.tracker.failures":               "mapreduce.job.maxtaskfailures.per.tracker",
	"mapred.map.tasks.speculative.execution":    "mapreduce.map.speculative",
	"mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
	"mapred.skip.map.max.skip.records":          "mapreduce.map.skip.maxrecords",
	"mapred.skip.reduce.max.skip.groups":        "mapreduce.reduce.skip.maxgroups",
	"mapred.map.task.debug.script":              "mapreduce.map.debug.script",
	"mapred.reduce.task.debug.script":           "mapreduce.reduce.debug.script",
	"mapred.job.map.memory.mb":                  "mapreduce.map.memory.mb",
	"mapred.job.reduce.memory.mb":               "mapreduce.reduce.memory.mb",
	"mapred.map.child.java.opts":                "mapreduce.map.java.opts",
	"mapred.reduce.child.java.opts":             "mapreduce.reduce.java.opts",
	"mapred.job.reuse.jvm.num.tasks":            "mapreduce.job.jvm.numtasks",
	"mapred.map.child.env":                      "mapreduce.map.env",
	"mapred.reduce.child.env":                   "mapreduce.reduce.env",

	"mapred.task.timeout":    "mapreduce.task.timeout",
	"mapred.task.partition":  "mapreduce.task.partition",
	"mapred.task.is.map":     "mapreduce.task.ismap",
	"mapred.tip.id":          "mapreduce.task.id",
	"mapred.task.id":         "mapreduce.task.attempt.id",
	"mapred.work.output.dir": "mapreduce.task.output.dir",
	"map.input.file":         "mapreduce.map.input.file",
	"map.input.start":        "mapreduce.map.input.start",
	"map.input.length":       "mapreduce.map.input.length",
}

var oldNames = func() map[string]string {
	names := make(map[string]string, len(newNames))
	for old, name := range newNames {
		names[name] = old
	}
	return names
}()

// newName returns the name under which a setting is kept.
func newName(key string) string {
	if name, ok := newNames[key]; ok {
		return name
	}
	return key
}

// Variables returns the environment variables that hold a setting, given its new name.
func Variables(key string) []string {
	if old, ok := oldNames[key]; ok {
		return []string{variable(key), variable(old)}
	}
	return []string{variable(key)}
}

func variable(key string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, key)
}

// describe names a setting in a message, for a user who may have typed either name.
func describe(key string) string {
	if old, ok := oldNames[key]; ok {
		return key + " (" + old + ")"
	}
	return key
}
