package jobconf

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
)

func words(all ...string) (split [][]byte) {
	for _, word := range all {
		split = append(split, []byte(word))
	}
	return split
}

func job(settings ...string) *model.MapReduce {
	return &model.MapReduce{Mapper: words("map", "-x"), Reducer: words("sum"), Reduces: 2, Settings: words(settings...)}
}

func defaultPlan() *Plan {
	tab := []byte("\t")
	step := func(kind Kind, args ...string) Step {
		return Step{Kind: kind, Args: args, InputSeparator: tab, OutputSeparator: tab, KeyFields: 1}
	}
	return &Plan{
		Input:  Input{KeySeparator: '\t', IgnoreKey: true},
		Mapper: step(Command, "map", "-x"), Combiner: step(Identity), Reducer: step(Command, "sum"),
		Reduces: 2, Output: Output{Separator: tab},
		SortBytes: 100 << 20, MergeWidth: 64, Timeout: 10 * time.Minute, ReporterPrefix: "reporter:",
	}
}

const (
	byFields  = "mapred.output.key.comparator.class=" + lib + "KeyFieldBasedComparator"
	byPrefix  = "mapred.partitioner.class=" + lib + "KeyFieldBasedPartitioner"
	orderedBy = "mapred.text.key.comparator.options="
)

func TestSettingsShapeThePlan(t *testing.T) {
	tab := []byte("\t")
	for name, tc := range map[string]struct {
		settings []string
		change   func(*Plan)
	}{
		"what changes no byte": {[]string{
			"mapred.child.java.opts=-Xmx1g", "mapreduce.job.queuename=q", "mapreduce.map.speculative=true", "mapred.output.key.class=org.apache.hadoop.io.Text",
			"mapred.compress.map.output=true", "mapred.map.output.compression.codec=SnappyCodec", "mapred.output.compression.codec=UnusedCodec",
		}, func(*Plan) {}},
		"options without their classes": {[]string{orderedBy + "-kx", "mapred.text.key.partitioner.options=-kx"}, func(*Plan) {}},
		"a comparator without options":  {[]string{byFields}, func(*Plan) {}},
		"an empty value unsets":         {[]string{"io.sort.mb=5", "mapreduce.task.io.sort.mb="}, func(*Plan) {}},
		"the last name wins":            {[]string{"mapreduce.task.io.sort.mb=5", "io.sort.mb= 0x10 "}, func(p *Plan) { p.SortBytes = 16 << 20 }},
		"the bounds": {[]string{"io.sort.mb=2047", "io.sort.factor=2", "mapred.task.timeout=9223372036854775807"},
			func(p *Plan) { p.SortBytes, p.MergeWidth, p.Timeout = 2047<<20, 2, 0 }},
		"a combiner is on the reduce side": {[]string{"stream.reduce.output.field.separator=::", "stream.num.reduce.output.key.fields=3"}, func(p *Plan) {
			p.Combiner.OutputSeparator, p.Combiner.KeyFields = []byte("::"), 3
			p.Reducer.OutputSeparator, p.Reducer.KeyFields = []byte("::"), 3
		}},
		"a mapper that gets only keys gets them": {[]string{"stream.map.input=KeyOnlyText"}, func(p *Plan) { p.Mapper.KeyOnlyInput, p.Input.IgnoreKey = true, false }},
		"a delimiter":                            {[]string{"textinputformat.record.delimiter=;"}, func(p *Plan) { p.Input.Delimiter = []byte(";") }},
		"key-value input has no delimiter, and one byte of separator": {
			[]string{InputFormat + "=KeyValueTextInputFormat", "textinputformat.record.delimiter=;", "key.value.separator.in.input.line=\u012c;"},
			func(p *Plan) { p.Input = Input{Format: KeyValueText, KeySeparator: 0x2c} },
		},
		"a count of fields beats options": {[]string{byPrefix, "num.key.fields.for.partition=2", "mapred.text.key.partitioner.options=-k3"},
			func(p *Plan) {
				p.Partition = Partitioner{true, KeyFields{tab, []KeySpec{{StartField: 1, StartChar: 1, EndField: 2}}}}
			}},
		"lazy and compressed": {[]string{OutputFormat + "=" + LazyOutput, "mapred.output.compress=TRUE"}, func(p *Plan) { p.Output.Lazy, p.Output.Codec = true, Deflate }},
	} {
		want := defaultPlan()
		tc.change(want)
		got, err := Compile(job(tc.settings...))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestACombinerKeepsTheMapsKey(t *testing.T) {
	for other, want := range map[string]int{"a=b": 2, "stream.num.reduce.output.key.fields=1": 1, "stream.map.output.field.separator=.": 1} {
		p, err := Compile(&model.MapReduce{
			Mapper: words("cat"), Combiner: words("cat"), Reducer: words("cat"), Reduces: 1,
			Settings: [][]byte{[]byte("stream.num.map.output.key.fields=2"), []byte(other)},
		})
		if err != nil || p.Combiner.KeyFields != want || p.Reducer.KeyFields != 1 {
			t.Errorf("%s gives %+v, %v; want a combiner with a key of %d fields", other, p, err, want)
		}
	}
}

func TestStepsThatDoNotRun(t *testing.T) {
	for _, tc := range []struct {
		mr   *model.MapReduce
		want Kind
	}{
		{&model.MapReduce{Mapper: words("a"), Combiner: words("b"), Reducer: words("c")}, Identity},
		{&model.MapReduce{Mapper: words("a"), Combiner: words("b"), Aggregate: true, Reduces: 1}, Aggregate},
	} {
		if p, err := Compile(tc.mr); err != nil || p.Combiner.Kind != tc.want || p.Reducer.Kind != tc.want {
			t.Errorf("%v gives %+v, %v; want a combiner and a reducer of kind %d", tc.mr, p, err, tc.want)
		}
	}
}

func TestKeySpecs(t *testing.T) {
	for options, want := range map[string][]KeySpec{
		"-k2":                 {{2, 1, 0, 0, false, false}},
		"-k 2.3n,4.5r":        {{2, 3, 4, 5, true, true}},
		"-k1,1 -k2,2n -r":     {{1, 1, 1, 0, false, true}, {2, 1, 2, 0, true, false}},
		"-nr":                 {{1, 1, 0, 0, true, true}},
		"-rn -t, -k0,1.0\t-k": {{1, 1, 1, 0, false, false}},
	} {
		p, err := Compile(job(byFields, orderedBy+options))
		if err != nil || !cmp.Equal(p.Order.Specs, want) {
			t.Errorf("%q gives %+v, %v; want %v", options, p, err, want)
		}
	}
}

func TestRefusalsNameTheThing(t *testing.T) {
	for want, mr := range map[string]*model.MapReduce{
		"SequenceFileInputFormat":  job(InputFormat + "=SequenceFileInputFormat"),
		"MultipleTextOutputFormat": job(OutputFormat+"="+LazyOutput, LazyOutputFormat+"=MultipleTextOutputFormat"),
		"TotalOrderPartitioner":    job(PartitionerClass + "=" + lib + "TotalOrderPartitioner"),
		"my.Order":                 job("mapred.output.key.comparator.class=my.Order"),
		"my.Groups":                job("mapred.output.value.groupfn.class=my.Groups"),
		"my.Filter":                job("mapred.input.pathFilter.class=my.Filter"),
		"BZip2Codec":               job("mapred.output.compress=true", "mapred.output.compression.codec="+hadoopIO+"compress.BZip2Codec"),
		"typedbytes":               job("stream.map.input=typedbytes"),
		"rawbytes":                 job("stream.reduce.output=rawbytes"),
		"skip.maxrecords":          job("mapred.skip.map.max.skip.records=1"),
		"line.maxlength":           job("mapred.linerecordreader.maxlength=100"),
		"_SUCCESS":                 job("mapreduce.fileoutputcommitter.marksuccessfuljobs=false"),
		"$PATH":                    job("mapred.child.env=A=1,PATH=$PATH:/x"),
		"from 1 to 2047":           job("io.sort.mb=2048"),
		"(io.sort.factor)":         job("io.sort.factor=1"),
		`"10s"`:                    job("mapred.task.timeout=10s"),
		"true or false":            job("mapred.output.compress=yes"),
		`"-k1,"`:                   job(byFields, orderedBy+"-k1,"),
		`"-k1.0"`:                  job(byFields, orderedBy+"-k1.0"),
		`"-k99999999999"`:          job(byFields, orderedBy+"-k99999999999"),
		"equals sign":              job("lonely"),
		`"a" has a NUL`:            job("a=\x00"),
		"127 KiB":                  job("a=" + strings.Repeat("x", 128<<10)),
		"-mapper cat":              nil,
		"no program":               {Mapper: words("")},
		"100001 reduces":           {Mapper: words("a"), Reduces: model.MaxReduces + 1},
		"1001 retries":             {Mapper: words("a"), ReduceRetries: model.MaxRetries + 1},
		"100%":                     {Mapper: words("a"), MapFailuresPercent: 101},
		"and aggregate":            {Mapper: words("a"), Reducer: words("b"), Aggregate: true},
	} {
		if _, err := Compile(mr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal that says %s", err, want)
		}
	}
}
