package outdir

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/node/storage"
)

// A plan lists the moves that take the winners' files to their final names. It makes no
// directory: the first folder of each name moves whole, and the contents of other folders of
// that name move into it afterwards. For winners a and b:
//
//	a/logs/1, b/logs/2, b/part-00001:  level 0  a/logs -> logs, b/part-00001 -> part-00001
//	                                   level 1  b/logs/2 -> logs/2
type plan struct {
	superseded []string         // files to delete, since another winner's has the same name
	levels     [][]storage.Move // by the depth of the new name
}

// A stagedEntry is a file or a folder that a winner has staged.
type stagedEntry struct {
	Winner
	path  string // in the output folder
	isDir bool
}

// plan works out the moves. It lists the staging folder before the output folder, so that a
// file which a concurrent Publish moves meanwhile appears in at least one of the lists.
func (d *Dir) plan(ctx context.Context, winners []Winner) (*plan, error) {
	staged, err := d.listStaged(ctx, winners)
	if err != nil {
		return nil, err
	}
	placed, err := d.names(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, w := range winners {
		isPart := func(e stagedEntry) bool { return e.Winner == w && !e.isDir }
		if isDir, ok := placed[w.Part]; w.Part != "" && (!ok || isDir) && !slices.ContainsFunc(staged[w.Part], isPart) {
			return nil, permanentf("the file %q that %s wrote is gone: run the job again, and leave %s alone until it ends", w.Part, w.Attempt, temporary)
		}
	}

	p := new(plan)
	movedWhole := make(map[string]bool) // folders that move whole, or within one that does
	for _, name := range slices.Sorted(maps.Keys(staged)) {
		first, sameName := staged[name][0], staged[name][1:]
		for _, other := range sameName {
			if other.isDir != first.isDir {
				return nil, permanentf("of %s and %s, one left a file %q and the other a folder: have the tasks use different names", first.Attempt, other.Attempt, name)
			}
			if !other.isDir {
				p.superseded = append(p.superseded, other.path)
			}
		}
		from := first.path
		switch {
		case !first.isDir:
		case !hasDirs(d.out):
			continue
		case placed[name]:
			inside, err := d.names(ctx, name)
			if err != nil {
				return nil, err
			}
			maps.Copy(placed, inside)
			continue
		default:
			movedWhole[from] = true
		}
		if !movedWhole[path.Dir(from)] {
			p.add(storage.Move{From: from, To: name})
		}
	}
	return p, nil
}

func (p *plan) add(move storage.Move) {
	depth := strings.Count(move.To, "/")
	for len(p.levels) <= depth {
		p.levels = append(p.levels, nil)
	}
	p.levels[depth] = append(p.levels[depth], move)
}

// listStaged returns what the winners have staged, by its name in the output. Where several
// have one name, the one to keep comes first: a task's own Part, or else the last winner's.
func (d *Dir) listStaged(ctx context.Context, winners []Winner) (map[string][]stagedEntry, error) {
	entries, err := d.out.Tree(ctx, d.staging)
	if err != nil {
		return nil, err
	}
	position := make(map[string]int, len(winners))
	for i, winner := range winners {
		position[winner.Attempt] = i
	}
	staged := make(map[string][]stagedEntry)
	for _, entry := range entries {
		cut := strings.IndexAny(entry.Name, "/"+flatSeparator)
		if cut < 0 {
			continue
		}
		attempt, name := entry.Name[:cut], entry.Name[cut+1:]
		top, _, _ := strings.Cut(name, "/")
		if i, won := position[attempt]; won && name != "" && top != success && top != temporary {
			staged[name] = append(staged[name], stagedEntry{winners[i], path.Join(d.staging, entry.Name), isDir(entry)})
		}
	}
	for name, sameName := range staged {
		rank := func(e stagedEntry) int {
			if e.Part == name {
				return len(winners)
			}
			return position[e.Attempt]
		}
		slices.SortFunc(sameName, func(a, b stagedEntry) int { return rank(b) - rank(a) })
	}
	return staged, nil
}
