package history

import (
	"context"
	"encoding/binary"

	"go.etcd.io/bbolt"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm"
)

// fillGaps copies the jobs that are missing from the catalog, as far as a peer has them. A jobtracker that
// joined a cluster of format 1 may have skipped some. It returns once every peer has been asked about each gap.
func (s *Store) fillGaps(ctx context.Context, view func() *fsm.View) {
	for checked := uint64(0); ctx.Err() == nil; {
		have, gapEnd, err := s.catalog.firstGap(max(checked, view().History().Pruned))
		if err == nil && have == gapEnd {
			return
		}
		var lostThrough uint64
		if err == nil {
			lostThrough, err = s.fetchFromPeers(ctx, have, gapEnd, min(gapEnd-have, batchJobs))
		}
		if err != nil {
			wait.For(ctx, retryInterval)
		} else {
			checked = max(have, lostThrough)
		}
	}
}

// firstGap finds the first sequence numbers above from that the catalog lacks, although it is complete beyond
// them. They are those above have, up to gapEnd. If there are none, the two are equal.
func (c catalog) firstGap(from uint64) (have, gapEnd uint64, err error) {
	err = c.view(func(tx *bbolt.Tx) error {
		have, gapEnd = from, max(from, totalsIn(tx).Through)
		cursor := tx.Bucket(seqBucket).Cursor()
		for k, _ := cursor.Seek(key(from + 1)); k != nil && have < gapEnd; k, _ = cursor.Next() {
			if seq := binary.BigEndian.Uint64(k); seq == have+1 {
				have++
			} else {
				gapEnd = min(gapEnd, seq-1)
				break
			}
		}
		return nil
	})
	return have, gapEnd, err
}
