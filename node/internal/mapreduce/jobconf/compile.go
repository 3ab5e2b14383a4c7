package jobconf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/drover/drover/fsm/model"
)

// Compile returns what a job's settings mean, or the first reason why Drover cannot
// run the job as Hadoop would. It trusts nothing in mr.
func Compile(mr *model.MapReduce) (*Plan, error) {
	if err := checkFields(mr); err != nil {
		return nil, err
	}
	s := Parse(mr.GetSettings())
	s.refuseUnsupported()
	// Environment returns no error, so the settings that it reads are validated here.
	s.truncateLimit()
	s.childEnvironment(model.Map)
	s.childEnvironment(model.Reduce)
	p := &Plan{
		Mapper:         s.step("map", mr.GetMapper()),
		Combiner:       s.step("reduce", mr.GetCombiner()),
		Reducer:        s.step("reduce", mr.GetReducer()),
		Reduces:        int(mr.GetReduces()),
		Partition:      s.partitioner(),
		Order:          s.order(),
		Output:         s.output(),
		SortBytes:      s.Int("mapreduce.task.io.sort.mb", 100, 1, 2047) << 20,
		MergeWidth:     int(s.Int("mapreduce.task.io.sort.factor", 64, 2, math.MaxInt32)),
		Timeout:        s.timeout(),
		TolerateExit:   !s.Bool("stream.non.zero.exit.is.failure", true),
		ReporterPrefix: cmp.Or(s.Get("stream.stderr.reporter.prefix"), "reporter:"),
	}
	p.Input = s.input(p.Mapper)
	// Hadoop would cut a combiner's lines after their first field, and so sort on less than the map's key.
	if s.Get("stream.num.reduce.output.key.fields") == "" && slices.Equal(p.Mapper.OutputSeparator, p.Combiner.OutputSeparator) {
		p.Combiner.KeyFields = p.Mapper.KeyFields
	}
	switch {
	case p.Reduces == 0:
		p.Combiner, p.Reducer = s.step("reduce", nil), s.step("reduce", nil)
	case mr.GetAggregate():
		// It brings its own combiner, in place of any other.
		p.Reducer.Kind = Aggregate
		p.Combiner = p.Reducer
	}
	if p.Mapper.Kind == Identity && p.Input.Format != KeyValueText {
		s.fail("the job has no mapper command, so its keys would be the offsets of its lines: give -mapper cat")
	}
	if s.err != nil {
		return nil, s.err
	}
	return p, nil
}

func checkFields(mr *model.MapReduce) error {
	hasNUL := func(arg []byte) bool { return slices.Contains(arg, 0) }
	for _, command := range [][][]byte{mr.GetMapper(), mr.GetCombiner(), mr.GetReducer()} {
		if len(command) > 0 && len(command[0]) == 0 || slices.ContainsFunc(command, hasNUL) {
			return fmt.Errorf("the command %.60q has no program, or a NUL byte: correct it", command)
		}
	}
	switch {
	case mr.GetAggregate() && len(mr.GetReducer()) > 0:
		return errors.New("the job has both a reducer command and aggregate: give one")
	case mr.GetReduces() > model.MaxReduces:
		return fmt.Errorf("%d reduces are past the limit of %d: ask for fewer", mr.GetReduces(), model.MaxReduces)
	case mr.GetReduceRetries() > model.MaxRetries:
		return fmt.Errorf("%d retries of a reduce are past the limit of %d: ask for fewer", mr.GetReduceRetries(), model.MaxRetries)
	case max(mr.GetMapFailuresPercent(), mr.GetReduceFailuresPercent()) > 100:
		return errors.New("the job tolerates the failure of more than 100% of its tasks: give 100 at most")
	}
	return nil
}

// step describes a command of the "map" or the "reduce" side. A combiner is of the latter.
func (s *Settings) step(side string, command [][]byte) Step {
	step := Step{
		InputSeparator:  s.separator("stream." + side + ".input.field.separator"),
		KeyOnlyInput:    s.keyOnly("stream." + side + ".input"),
		OutputSeparator: s.separator("stream." + side + ".output.field.separator"),
		// Hadoop always looks for the first separator.
		KeyFields:     int(max(s.Int("stream.num."+side+".output.key.fields", 1, 0, math.MaxInt32), 1)),
		KeyOnlyOutput: s.keyOnly("stream." + side + ".output"),
	}
	for _, arg := range command {
		step.Kind, step.Args = Command, append(step.Args, string(arg))
	}
	return step
}

func (s *Settings) keyOnly(key string) bool {
	switch s.lower(key) {
	case "keyonlytext":
		return true
	case "text", "":
	default:
		s.refuse(key, "Drover's commands read and write lines, so give text or keyonlytext")
	}
	return false
}

func (s *Settings) input(mapper Step) Input {
	in := Input{Format: class(s, InputFormat, "input format", map[string]Format{
		TextInputFormat: Text, mapred + "KeyValueTextInputFormat": KeyValueText, lib + "NLineInputFormat": NLine,
	})}
	if delimiter := s.Get("textinputformat.record.delimiter"); delimiter != "" && in.Format == Text {
		in.Delimiter = []byte(delimiter) // the other formats take no notice of it
	}
	if in.Format == NLine {
		in.LinesPerMap = s.Int("mapreduce.input.lineinputformat.linespermap", 1, 1, math.MaxInt32)
	}
	// Hadoop keeps the low byte of the first character, as Java counts characters.
	separator := s.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
	in.KeySeparator = byte(utf16.Encode([]rune(string(separator)))[0])
	in.IgnoreKey = s.Bool("stream.map.input.ignoreKey", in.Format == Text) && mapper.Kind == Command && !mapper.KeyOnlyInput
	return in
}

const keyFieldSeparator = "mapreduce.map.output.key.field.separator"

func (s *Settings) partitioner() Partitioner {
	known := map[string]bool{lib + "HashPartitioner": false, lib + "KeyFieldBasedPartitioner": true}
	if !class(s, PartitionerClass, "partitioner", known) {
		return Partitioner{}
	}
	fields := KeyFields{Separator: s.separator(keyFieldSeparator)}
	switch n := s.Int("num.key.fields.for.partition", -1, 0, math.MaxInt32); {
	case n < 0:
		fields.Specs = s.keySpecs("mapreduce.partition.keypartitioner.options")
	case n > 0:
		fields.Specs = []KeySpec{{StartField: 1, StartChar: 1, EndField: int(n)}}
	}
	return Partitioner{KeyFieldBased: true, Fields: fields}
}

func (s *Settings) order() *KeyFields {
	if !class(s, "mapreduce.job.output.key.comparator.class", "comparator", map[string]bool{
		hadoopIO + "Text$Comparator":                                        false,
		lib + "KeyFieldBasedComparator":                                     true,
		"org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator": true,
	}) {
		return nil
	}
	specs := s.keySpecs("mapreduce.partition.keycomparator.options")
	if specs == nil {
		return nil
	}
	return &KeyFields{Separator: s.separator(keyFieldSeparator), Specs: specs}
}

func (s *Settings) output() Output {
	out := Output{
		Separator: s.separator("mapreduce.output.textoutputformat.separator"),
		Lazy:      class(s, OutputFormat, "output format", map[string]bool{TextOutputFormat: false, LazyOutput: true}),
	}
	if s.Bool("mapreduce.output.fileoutputformat.compress", false) {
		out.Codec = cmp.Or(class(s, "mapreduce.output.fileoutputformat.compress.codec", "codec", map[string]Codec{
			hadoopIO + "compress.GzipCodec": Gzip, hadoopIO + "compress.DefaultCodec": Deflate, hadoopIO + "compress.DeflateCodec": Deflate,
			hadoopIO + "compress.ZStandardCodec": Zstd,
		}), Deflate)
	}
	return out
}

func (s *Settings) timeout() time.Duration {
	ms := s.Int("mapreduce.task.timeout", 600_000, math.MinInt64, math.MaxInt64)
	if ms < 0 || ms > int64(math.MaxInt64/time.Millisecond) {
		return 0
	}
	return time.Duration(ms) * time.Millisecond
}
