package streamjob

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// Unless a job says otherwise, its splits are large enough to make a map's start
// cheap, and smaller where that keeps a few more slots busy.
const (
	usualSplit    = 64 << 20
	smallestSplit = 8 << 20
	wantedMaps    = 8
)

var errTooManyMaps = fmt.Errorf("the input makes more than the limit of %d maps: ask for larger splits, or read it in several jobs", maxMaps)

// A cutter says how files are cut into splits. What the job left unset is 0.
type cutter struct {
	maps, minSize, maxSize int64
	// lines is set for NLineInputFormat.
	lines   int64
	mapOnly bool
}

func newCutter(s *jobconf.Settings, plan *jobconf.Plan) cutter {
	c := cutter{
		maxSize: s.Int("mapreduce.input.fileinputformat.split.maxsize", 0, 0, math.MaxInt64),
		minSize: s.Int("mapreduce.input.fileinputformat.split.minsize", 0, 0, math.MaxInt64),
		mapOnly: plan.Reduces == 0,
	}
	if s.Get(jobconf.Maps) != "" {
		c.maps = max(s.Int(jobconf.Maps, 1, 0, math.MaxInt32), 1)
	}
	if plan.Input.Format == jobconf.NLine {
		c.lines = s.Int("mapreduce.input.lineinputformat.linespermap", 1, 1, math.MaxInt32)
	}
	return c
}

func (c cutter) cut(ctx context.Context, files []inputFile) (splits []model.Split, err error) {
	var total int64
	for _, file := range files {
		total += file.size
	}
	for _, file := range files {
		switch {
		case slices.Contains([]string{".gz", ".bz2", ".deflate"}, path.Ext(file.url)):
			splits = append(splits, model.Split{URL: file.url, Length: file.size})
		case c.lines > 0:
			splits, err = appendLineSplits(ctx, splits, file, c.lines)
		case c.maps == 0 && c.minSize == 0 && c.maxSize == 0:
			size := min(max(total/wantedMaps, smallestSplit), usualSplit)
			count := max((file.size+size/2)/size, 1)
			splits, err = appendSplits(splits, file, (file.size+count-1)/count)
		default:
			splits, err = appendSplits(splits, file, c.hadoopSize(file, total))
		}
		if err != nil {
			return nil, err
		}
		if len(splits) > maxMaps {
			return nil, errTooManyMaps
		}
	}
	if c.mapOnly {
		// Hadoop numbers its maps, and so these parts, from the longest split down. With
		// reduces, the order of the input decides among equal keys, so it stays.
		slices.SortStableFunc(splits, func(a, b model.Split) int { return cmp.Compare(b.Length, a.Length) })
	}
	return splits, nil
}

// hadoopSize is the size of a split by Hadoop's rule and its default sizes of a block.
func (c cutter) hadoopSize(file inputFile, total int64) int64 {
	block := int64(32 << 20)
	if strings.HasPrefix(file.url, "hdfs:") {
		block = 128 << 20
	}
	return max(1, c.minSize, min(total/cmp.Or(c.maps, 2), block, cmp.Or(c.maxSize, block)))
}

// appendSplits cuts a file into splits of a size. The last may be a tenth larger, and
// an empty file has one too.
func appendSplits(splits []model.Split, file inputFile, size int64) ([]model.Split, error) {
	if file.size/max(size, 1) > int64(maxMaps-len(splits)) {
		return nil, errTooManyMaps
	}
	var start int64
	for ; start < file.size && float64(file.size-start)/float64(size) > 1.1; start += size {
		splits = append(splits, model.Split{URL: file.url, Start: start, Length: size})
	}
	return append(splits, model.Split{URL: file.url, Start: start, Length: file.size - start}), nil
}
