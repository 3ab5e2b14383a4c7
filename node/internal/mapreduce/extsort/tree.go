package extsort

import (
	"bytes"
	"fmt"
	"math"
)

// A cursor stands at a record of a run.
type cursor struct {
	run       runReader
	wrapError func(error) error // says whose fault it is that the run cannot be read
	record    Record
	rest      []byte // of the block
}

// exhausted is the prefix of a cursor at the end of its run. It sorts after that of every key.
const exhausted prefix = math.MaxUint64

// advance moves to the next record and returns its prefix. Moving past the end of a
// block overwrites that block's records.
func (c *cursor) advance() (prefix, error) {
	if len(c.rest) == 0 {
		var err error
		if c.rest, err = c.run.next(); err != nil {
			return 0, c.wrapError(err)
		}
		if len(c.rest) == 0 {
			c.record = Record{}
			return exhausted, nil
		}
	}
	key, value, rest, ok := cutRecord(c.rest)
	if !ok {
		return 0, c.wrapError(fmt.Errorf("block %d ends within a record", c.run.number-1))
	}
	c.record.Key, c.record.Value, c.rest = key, value, rest
	return prefixOf(key), nil
}

// A player is a cursor in the tournament, with its prefix at hand.
type player struct {
	prefix prefix
	cursor int
}

// A tree merges runs by a tournament. Of n cursors, the i'th is leaf n+i, and node j
// holds the loser of the match between the winners below it, at 2j and 2j+1. When the
// overall winner advances, only the matches on its way to the root are played again.
type tree struct {
	cursors  []cursor
	losers   []player
	batch    []Record
	progress func() error
}

func newTree(runs int, progress func() error) *tree {
	return &tree{make([]cursor, runs), make([]player, runs), make([]Record, 0, BatchRecords), progress}
}

// merge is a Source of the cursors' records. Of equal keys, the earlier cursor's come first.
func (t *tree) merge(sink Sink) error {
	if len(t.cursors) == 0 {
		return nil
	}
	winner, err := t.play(1)
	if err != nil {
		return err
	}
	batch := t.batch
	for winner.prefix != exhausted {
		c := &t.cursors[winner.cursor]
		batch = append(batch, c.record)
		key, sameBlock := c.record.Key, len(c.rest) > 0
		if !sameBlock || len(batch) == cap(batch) {
			if err := t.progress(); err != nil {
				return err
			}
			if err := sink(batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
		next, err := c.advance()
		if err != nil {
			return err
		}
		if next == winner.prefix && (next.whole() || sameBlock && bytes.Equal(key, c.record.Key)) {
			continue // an equal key would win the same matches
		}
		winner.prefix = next
		for node := (len(t.cursors) + winner.cursor) / 2; node > 0; node /= 2 {
			if rival := t.losers[node]; t.beats(rival, winner) {
				t.losers[node], winner = winner, rival
			}
		}
	}
	return nil
}

// play starts the cursors below a node, and returns the winner among them.
func (t *tree) play(node int) (player, error) {
	if leaf := node - len(t.cursors); leaf >= 0 {
		first, err := t.cursors[leaf].advance()
		return player{first, leaf}, err
	}
	winner, err := t.play(2 * node)
	if err != nil {
		return player{}, err
	}
	loser, err := t.play(2*node + 1)
	if err != nil {
		return player{}, err
	}
	if t.beats(loser, winner) {
		winner, loser = loser, winner
	}
	t.losers[node] = loser
	return winner, nil
}

func (t *tree) beats(a, b player) bool {
	return a.prefix < b.prefix || a.prefix == b.prefix && t.winsTie(a.cursor, b.cursor)
}

func (t *tree) winsTie(a, b int) bool {
	order := bytes.Compare(t.cursors[a].record.Key, t.cursors[b].record.Key)
	return order < 0 || order == 0 && a < b
}
