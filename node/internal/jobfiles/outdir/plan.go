package outdir

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/node/storage"
)

// A plan takes what the winners have staged to its place, without making a directory:
// the first folder of each name moves whole, and the contents of the others follow.
//
//	a/logs/1, b/logs/2, b/part-00001:  level 0  a/logs -> logs, b/part-00001 -> part-00001
//	                                   level 1  b/logs/2 -> logs/2
type plan struct {
	beaten []string         // files that give way to another of their name
	levels [][]storage.Move // by the depth of the new name
}

// A leaving is a file or a folder that a winner has staged.
type leaving struct {
	Winner
	path  string // in the output folder
	isDir bool
}

// plan lists the staging folder before the output, so that what another Publish moves
// meanwhile is seen in one or the other.
func (d *Dir) plan(ctx context.Context, winners []Winner) (*plan, error) {
	staged, err := d.leavings(ctx, winners)
	if err != nil {
		return nil, err
	}
	placed, err := d.names(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, w := range winners {
		isPart := func(l leaving) bool { return l.Winner == w && !l.isDir }
		if isDir, ok := placed[w.Part]; w.Part != "" && (!ok || isDir) && !slices.ContainsFunc(staged[w.Part], isPart) {
			return nil, hopeless("the file %q that %s wrote is gone: run the job again, and leave %s alone until it ends", w.Part, w.Attempt, temporary)
		}
	}

	p := new(plan)
	carried := make(map[string]bool) // folders that move whole, or within one that does
	for _, name := range slices.Sorted(maps.Keys(staged)) {
		first, rivals := staged[name][0], staged[name][1:]
		for _, rival := range rivals {
			if rival.isDir != first.isDir {
				return nil, hopeless("of %s and %s, one left a file %q and the other a folder: have the tasks use different names", first.Attempt, rival.Attempt, name)
			}
			if !rival.isDir {
				p.beaten = append(p.beaten, rival.path)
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
			carried[from] = true
		}
		if !carried[path.Dir(from)] {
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

// leavings returns what the winners have staged, by its name in the output. Of several
// with one name, that which prevails comes first.
func (d *Dir) leavings(ctx context.Context, winners []Winner) (map[string][]leaving, error) {
	entries, err := d.out.Tree(ctx, d.staging)
	if err != nil {
		return nil, err
	}
	position := make(map[string]int, len(winners))
	for i, winner := range winners {
		position[winner.Attempt] = i
	}
	staged := make(map[string][]leaving)
	for _, entry := range entries {
		cut := strings.IndexAny(entry.Name, "/"+beside)
		if cut < 0 {
			continue
		}
		attempt, name := entry.Name[:cut], entry.Name[cut+1:]
		top, _, _ := strings.Cut(name, "/")
		if i, won := position[attempt]; won && name != "" && top != success && top != temporary {
			staged[name] = append(staged[name], leaving{winners[i], path.Join(d.staging, entry.Name), isDir(entry)})
		}
	}
	for name, rivals := range staged {
		rank := func(l leaving) int {
			if l.Part == name {
				return len(winners)
			}
			return position[l.Attempt]
		}
		slices.SortFunc(rivals, func(a, b leaving) int { return rank(b) - rank(a) })
	}
	return staged, nil
}
