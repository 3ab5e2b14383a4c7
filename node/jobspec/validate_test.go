package jobspec_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/validate"
	"github.com/drover/drover/node/jobspec"
)

func words(all ...string) [][]byte { return jobspec.New(all...).Spec.Command }

func refs(n int, size, items uint32) []*model.ChunkRef {
	return slices.Repeat([]*model.ChunkRef{{Digest: make([]byte, 32), Size: size, Items: items}}, n)
}

func TestValidateTakesItsLimits(t *testing.T) {
	must(t, jobspec.Validate(&model.JobSpec{
		Name:    strings.Repeat("é", model.MaxNameBytes/2),
		Command: words("echo", "", "\xff", strings.Repeat("x", 128<<10-1)),
		Items:   refs(1000, 50_000, model.MaxTasks/1000),
		Files:   refs(512, model.MaxFilesBytes/512, 0),
		Env:     words("EMPTY=", "A=b=c\n\xff"),
		Retries: model.MaxRetries,
		OnLost:  model.JobSpec_FAIL,
	}))
	must(t, jobspec.Validate(&model.JobSpec{Command: words("pwd"), Cwd: []byte("/caf\xe9")}))
}

func TestValidateRefuses(t *testing.T) {
	large := strings.Repeat("x", 128<<10)
	one := &model.Range{First: 1, Last: 1, Step: 1}
	newer := &model.JobSpec{}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	for want, spec := range map[string]*model.JobSpec{
		"no command":                      {Command: words("")},
		"word 2 of the command has a NUL": {Command: words("echo", "a\x00")},
		"limit of 128 KiB":                {Command: words("echo", large)},
		"limit of 224 KiB":                {Command: words("echo", large[1:], large[1:])},
		"1000 placeholders":               {Command: words("echo", strings.Repeat("{#}", 1001))},
		"limit of 16 KiB":                 {Shell: true, Command: words(large[:16<<10] + "{#}")},
		"one argument, not 2":             {Shell: true, Command: words("echo", "hi")},
		"not valid sh":                    {Shell: true, Command: words("echo '{#}")},
		"limit of 256 bytes":              {Name: large[:257]},
		`"a\x1b[2J" has control`:          {Name: "a\x1b[2J"},
		`"a\u009b" has control`:           {Name: "a\u009b"},
		"not UTF-8":                       {Name: "\xff"},
		"variable 2 of the job":           {Env: words("A=1", "B")},
		"KEY=VALUE":                       {Env: words("=1")},
		`variable "A" has a NUL`:          {Env: words("A=\x00")},
		`"work" is relative`:              {Cwd: []byte("work")},
		`"/\x00" has a NUL`:               {Cwd: []byte("/\x00")},
		"limit of 4095 bytes":             {Cwd: []byte("/" + large[:4095])},
		"--file or --cwd":                 {Cwd: []byte("/"), Files: refs(1, 1, 0)},
		"1001 retries":                    {Retries: model.MaxRetries + 1},
		"on-lost policy 7":                {OnLost: 7},
		"does not know":                   newer,
		"--array or --each-line":          {Ranges: []*model.Range{one}, Items: refs(1, 1, 1)},
		"columns, but no rows":            {Columns: words("a")},
		"have the same name":              {Columns: words("a", "A"), Items: refs(1, 1, 1)},
		"name is empty":                   {Columns: words(" "), Items: refs(1, 1, 1)},
		"claim the output":                {Output: &model.Output{Url: "file:///out"}},
		"has 1 twice":                     {Ranges: []*model.Range{one, one}},
		"step of 0":                       {Ranges: []*model.Range{nil}},
		"10,000 parts":                    {Ranges: slices.Repeat([]*model.Range{one}, model.MaxRanges+1)},
		"10,000,000 tasks":                {Items: refs(1001, 10_000, 10_000)},
		"64 MiB of items":                 {Items: refs(513, 128<<10, 2)},
		"files pass the limit":            {Files: refs(513, 128<<10, 0)},
		"SHA-256":                         {Items: []*model.ChunkRef{nil}},
		"items: chunk 1 is empty":         {Items: refs(1, 0, 1)},
		"limit of 256 KiB":                {Files: refs(1, model.MaxChunkBytes+1, 0)},
		"items: chunk 1 cannot hold 0":    {Items: refs(1, 1, 0)},
		"files: chunk 1 cannot hold 1":    {Files: refs(1, 1, 1)},
	} {
		if spec.Command == nil {
			spec.Command = words("true")
		}
		wantError(t, jobspec.Validate(spec), want)
	}
	wantError(t, jobspec.Validate(nil), "no command")
}

func TestValidateChunkRefuses(t *testing.T) {
	for want, chunk := range map[string]*model.Chunk{
		"empty":               nil,
		"256 KiB":             {Data: make([]byte, model.MaxChunkBytes)},
		"do not lie within":   {Data: []byte("ab"), ItemEnds: []uint32{3, 2}},
		"after its last item": {Data: []byte("ab"), ItemEnds: []uint32{1}},
		"64 KiB":              {Data: bytes.Repeat([]byte("x"), model.MaxItemBytes+1), ItemEnds: []uint32{model.MaxItemBytes + 1}},
	} {
		wantError(t, validate.Chunk(chunk), want)
	}
}

func FuzzValidate(f *testing.F) {
	for _, spec := range []*model.JobSpec{
		{Command: words("echo", "{}"), Ranges: []*model.Range{{First: 1, Last: 9, Step: 2}}, Env: words("A=1"), Cwd: []byte("/")},
		{Command: words(`echo "{}" {#}`), Shell: true, Items: refs(2, 10, 3), Files: refs(1, 512, 0), Name: "a"},
	} {
		wire, err := proto.Marshal(spec)
		must(f, err)
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		spec := &model.JobSpec{}
		if proto.Unmarshal(wire, spec) != nil || jobspec.Validate(spec) != nil {
			return
		}
		if n := spec.TaskCount(); n < 1 || n > model.MaxTasks {
			t.Errorf("accepted a job of %d tasks", n)
		}
		command, err := jobspec.Compile(spec)
		must(t, err)
		if args := command.Args(1, []byte("x")); args[0] == "" && len(spec.Columns) == 0 || strings.Contains(strings.Join(args, ""), "\x00") {
			t.Errorf("accepted the command %q", args)
		}
	})
}
