package record

import (
	"bytes"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// assemble packs any messages into a record whose checksums hold, which no fuzzer would
// find by itself.
func assemble(header *Header, tasks *Tasks, items *model.Chunk) []byte {
	var file bytes.Buffer
	w := &blockWriter{to: &file}
	header.Tasks, header.Items = append(header.Tasks, w.write(0, tasks)), append(header.Items, w.write(0, items))
	header.Failed = append(header.Failed, w.write(0, tasks))
	_ = w.finish(header, model.Format) // a buffer takes anything
	return file.Bytes()
}

// readSome returns the first error of reading a record's first tasks and items.
func readSome(file []byte) error {
	r, err := Open(bytes.NewReader(file), uint64(len(file)))
	if err != nil {
		return err
	}
	for index := range min(r.Job.Counts.Total(), 8) {
		_, taskErr := r.Task(index)
		_, itemErr := r.Item(index)
		err = errors.Join(err, taskErr, itemErr)
	}
	return errors.Join(err, Verify(bytes.NewReader(file), uint64(len(file))))
}

func encode(m proto.Message) []byte {
	data, _ := proto.Marshal(m) // these have no strings to be invalid
	return data
}

func sample() (*Header, *Tasks, *model.Chunk) {
	return &Header{Job: &model.Job{Counts: &model.Counts{Succeeded: 2}}, Spec: new(model.JobSpec)},
		&Tasks{Indexes: []uint32{1}, Tasks: [][]byte{encode(&model.Task{State: model.State_SUCCEEDED})}},
		&model.Chunk{Data: []byte("ab"), ItemEnds: []uint32{1, 2}}
}

func FuzzFile(f *testing.F) {
	f.Add(assemble(sample()))
	f.Fuzz(func(_ *testing.T, file []byte) { _ = readSome(file) })
}

func FuzzBlocks(f *testing.F) {
	header, tasks, items := sample()
	f.Add(encode(header), encode(tasks), encode(items))
	f.Add(encode(header), encode(tasks), encode(&model.Chunk{ItemEnds: []uint32{9, 2}}))
	header.Reduction = &Reduction{FailedTasks: 1}
	f.Add(encode(header), encode(tasks), encode(items))
	f.Fuzz(func(t *testing.T, a, b, c []byte) {
		header, tasks, items := new(Header), new(Tasks), new(model.Chunk)
		if errors.Join(proto.Unmarshal(a, header), proto.Unmarshal(b, tasks), proto.Unmarshal(c, items)) != nil {
			return
		}
		if err := readSome(assemble(header, tasks, items)); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrReduced) {
			t.Errorf("%v is not known for damage, so no copy would be fetched", err)
		}
	})
}
