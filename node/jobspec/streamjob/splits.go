package streamjob

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/drover/drover/cluster/pkg/codec"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// Unless a job says otherwise, a split is about usualSplit bytes, which makes a map's start
// cheap in comparison. A small input is cut into wantedMaps splits, to keep more slots busy,
// but the aim is never below smallestSplit.
const (
	usualSplit    = 64 << 20
	smallestSplit = 8 << 20
	wantedMaps    = 8
)

var errTooManyMaps = fmt.Errorf("the input makes more than the limit of %d maps: ask for larger splits, or read it in several jobs", maxMaps)

// A splitter says how files are cut into splits. What the job left unset is 0.
type splitter struct {
	maps, minSize, maxSize int64
	// lines is set for NLineInputFormat.
	lines   int64
	mapOnly bool
}

func newSplitter(conf *jobconf.Settings, plan *jobconf.Plan) splitter {
	s := splitter{
		maxSize: conf.Int("mapreduce.input.fileinputformat.split.maxsize", 0, 0, math.MaxInt64),
		minSize: conf.Int("mapreduce.input.fileinputformat.split.minsize", 0, 0, math.MaxInt64),
		lines:   plan.Input.LinesPerMap,
		mapOnly: plan.Reduces == 0,
	}
	if conf.Get(jobconf.Maps) != "" {
		s.maps = max(conf.Int(jobconf.Maps, 1, 0, math.MaxInt32), 1)
	}
	return s
}

func (s splitter) cut(ctx context.Context, files []inputs.File) (splits []model.Split, err error) {
	var total int64
	for _, file := range files {
		total += file.Size
	}
	for _, file := range files {
		switch {
		case codec.ByName(file.URL) != nil:
			splits = append(splits, model.Split{URL: file.URL, Length: file.Size})
		case s.lines > 0:
			splits, err = appendLineSplits(ctx, splits, file, s.lines)
		case s.maps == 0 && s.minSize == 0 && s.maxSize == 0:
			size := min(max(total/wantedMaps, smallestSplit), usualSplit)
			count := max((file.Size+size/2)/size, 1)
			splits, err = appendSplits(splits, file, (file.Size+count-1)/count)
		default:
			splits, err = appendSplits(splits, file, s.hadoopSize(file, total))
		}
		if err != nil {
			return nil, err
		}
		if len(splits) > maxMaps {
			return nil, errTooManyMaps
		}
	}
	if s.mapOnly {
		// Hadoop numbers its maps, and so these parts, from the longest split down. With
		// reduces, the order of the input decides among equal keys, so it stays.
		slices.SortStableFunc(splits, func(a, b model.Split) int { return cmp.Compare(b.Length, a.Length) })
	}
	return splits, nil
}

// hadoopSize is the size of a split by Hadoop's rule and its default sizes of a block.
func (s splitter) hadoopSize(file inputs.File, total int64) int64 {
	block := int64(32 << 20)
	if strings.HasPrefix(file.URL, "hdfs:") {
		block = 128 << 20
	}
	return max(1, s.minSize, min(total/cmp.Or(s.maps, 2), block, cmp.Or(s.maxSize, block)))
}

// appendSplits cuts a file into splits of a size. The last may be a tenth larger, and
// an empty file has one too.
func appendSplits(splits []model.Split, file inputs.File, size int64) ([]model.Split, error) {
	if file.Size/max(size, 1) > int64(maxMaps-len(splits)) {
		return nil, errTooManyMaps
	}
	var start int64
	for ; start < file.Size && float64(file.Size-start)/float64(size) > 1.1; start += size {
		splits = append(splits, model.Split{URL: file.URL, Start: start, Length: size})
	}
	return append(splits, model.Split{URL: file.URL, Start: start, Length: file.Size - start}), nil
}
