package backup

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/drover/drover/fsm/model"
)

// write returns a backup with a job for each record. An empty one is in history.dir.
func write(t testing.TB, format uint32, snapshot string, records ...string) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, &Header{Format: format})
	err := w.Snapshot(func(to io.Writer) error {
		_, err := io.WriteString(to, snapshot)
		return err
	})
	for i, record := range records {
		job := &model.JobSummary{Job: &model.Job{Archive: &model.Archive{Seq: uint64(i + 1), Bytes: uint64(len(record))}}}
		err = errors.Join(err, w.Job(job, strings.NewReader(record)))
	}
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// read returns the snapshot, and then the records.
func read(from io.Reader) ([]string, error) {
	r, err := NewReader(from)
	if err != nil {
		return nil, err
	}
	parts := []string{string(bytes.Join(slices.Collect(r.Snapshot), nil))}
	for _, copyRecord := range r.Jobs {
		var record strings.Builder
		if err := copyRecord(&record); err != nil {
			return nil, err
		}
		parts = append(parts, record.String())
	}
	return parts, r.Verify()
}

func TestPartsOfAnySizeComeBackWhole(t *testing.T) {
	want := []string{strings.Repeat("s", 2*PieceBytes+1), "small", "", strings.Repeat("r", PieceBytes+1)}
	got, err := read(bytes.NewReader(write(t, model.Format, want[0], want[1:]...)))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %.20q, %v", got, err)
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	file := write(t, model.Format, "state", "one", "two")
	refuse := func(damage string, at int, file []byte) {
		if _, err := read(bytes.NewReader(file)); !errors.Is(err, ErrUnusable) {
			t.Errorf("%s at byte %d gave %v", damage, at, err)
		}
	}
	for i := range file {
		refuse("a cut", i, file[:i])
		for bit := range 8 {
			changed := slices.Clone(file)
			changed[i] ^= 1 << bit
			refuse("a change", i, changed)
		}
	}
	refuse("an addition", len(file), append(file, '\n'))
}

func TestRefusalsNameTheirCause(t *testing.T) {
	if _, err := read(bytes.NewReader(write(t, model.Format+1, "state"))); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
	file, hangUp := write(t, model.Format, "state", "one"), errors.New("connection lost")
	for i := range file {
		if _, err := read(io.MultiReader(bytes.NewReader(file[:i]), iotest.ErrReader(hangUp))); !errors.Is(err, hangUp) {
			t.Errorf("a failed read at byte %d gave %v", i, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(write(f, model.Format, "state", "one", "", "two"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := read(bytes.NewReader(file)); err != nil && !errors.Is(err, ErrUnusable) {
			t.Errorf("%v does not blame the file", err)
		}
	})
}
