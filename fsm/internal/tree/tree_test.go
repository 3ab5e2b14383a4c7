package tree

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// Every copy must stay equal to the plain map that was cloned with it.
func TestCopiesAreIndependent(t *testing.T) {
	type version struct {
		tree  Map[int, int]
		plain map[int]int
	}
	random := rand.New(rand.NewPCG(1, 2))
	versions := []version{{NewMap[int, int](cmp.Compare), map[int]int{}}}
	for step := range 100_000 {
		v, key := versions[random.IntN(len(versions))], random.IntN(2000)
		switch {
		case step%10_000 == 0:
			versions = append(versions, version{v.tree.Copy(), maps.Clone(v.plain)})
		case random.IntN(300) == 0:
			last := key + random.IntN(1000)
			v.tree.DeleteRange(key, last)
			maps.DeleteFunc(v.plain, func(k, _ int) bool { return key <= k && k <= last })
		case random.IntN(3) == 0:
			v.tree.Delete(key)
			delete(v.plain, key)
		default:
			v.tree.Set(key, step)
			v.plain[key] = step
		}
	}
	for i, v := range versions {
		if !maps.Equal(maps.Collect(v.tree.All()), v.plain) || v.tree.Len() != len(v.plain) {
			t.Errorf("version %d differs", i)
		}
	}
}

func TestMultimapKeepsKeysApart(t *testing.T) {
	m := NewMultimap[string](cmp.Compare[int])
	for _, key := range []string{"a", "b", "c"} {
		for _, value := range []int{5, -5, 0} {
			m.Add(key, value)
		}
	}
	if got := slices.Collect(m.Backward("b")); !slices.Equal(got, []int{5, 0, -5}) {
		t.Errorf("backward: %v", got)
	}
	if got := m.Drain("b"); !slices.Equal(got, []int{-5, 0, 5}) {
		t.Errorf("drained: %v", got)
	}
	if m.HasKey("b") || !m.HasKey("c") || !m.Has("a", 5) || m.Len() != 6 {
		t.Error("the drain touched other keys, or left some of its own")
	}
}
