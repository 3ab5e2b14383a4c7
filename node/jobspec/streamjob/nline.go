package streamjob

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/storage"
)

// appendLineSplits reads a file, and cuts it into splits of so many lines.
//
// A map skips to the first line that starts after its split's start, and also reads a line that
// starts exactly at its split's end. So each cut is made one byte before a line's start.
func appendLineSplits(ctx context.Context, splits []model.Split, file inputs.File, lines int64) ([]model.Split, error) {
	var begin, counted int64
	cut := func(end int64) {
		start := max(begin-1, 0)
		splits, begin = append(splits, model.Split{URL: file.URL, Start: start, Length: end - 1 - start}), end
	}
	size, err := eachLineEnd(ctx, file, func(end int64) bool {
		if counted++; counted%lines == 0 {
			cut(end)
		}
		return len(splits) <= maxMaps
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the input %s: %w", storage.Display(file.URL), err)
	}
	if begin < size {
		cut(size)
	}
	return splits, nil
}

// eachLineEnd calls visit with the offset of each line but the first, until visit returns
// false. Lines end in LF, CRLF or CR. It returns how far it has read.
func eachLineEnd(ctx context.Context, file inputs.File, visit func(int64) bool) (int64, error) {
	folder, err := storage.Open(file.URL)
	if err != nil {
		return 0, err
	}
	defer folder.Close()
	content, err := folder.Read(ctx, "", 0, file.Size)
	if err != nil {
		return 0, err
	}
	defer content.Close()

	text := bufio.NewReaderSize(content, 256<<10)
	for offset, last := int64(0), byte(0); ; offset++ {
		b, err := text.ReadByte()
		if errors.Is(err, io.EOF) {
			return offset, nil
		}
		if err != nil {
			return 0, err
		}
		if (last == '\n' || last == '\r' && b != '\n') && !visit(offset) {
			return offset, nil
		}
		last = b
	}
}
