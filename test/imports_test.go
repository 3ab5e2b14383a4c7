// Package test guards the layout of the module. The black-box tests, the demo and
// the benchmarks are in its folders.
package test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

const (
	module = "github.com/drover/drover/"
	raft   = "github.com/hashicorp/raft"
)

// A rule keeps some packages from using others, even by way of a third in this
// module. A name stands for all below it too; "@" is the module, and "time.Now" is
// a function.
type rule struct {
	from, never, except []string
}

var rules = []rule{
	// Imports run one way: cmd -> node -> fsm, cluster.
	{from: []string{"@cmd"}, never: []string{"@test"}},
	{from: []string{"@node"}, never: []string{"@cmd", "@test"}},
	{from: []string{"@fsm"}, never: []string{"@cluster", "@node", "@cmd", "@test"}},
	{from: []string{"@cluster"}, never: []string{"@fsm", "@node", "@cmd", "@test"}},

	// Replicas must reach the same state: no I/O, no clock and no chance.
	{from: []string{"@fsm"}, never: []string{
		"os", "net", "syscall", "golang.org/x/sys", "io/ioutil", "log", "math/rand", "crypto/rand",
		"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTicker", "time.NewTimer",
	}},

	// A folder under node/internal tells which process runs its packages. The two daemons share
	// only what is in neither's folder, and a tracker knows the records but nothing of the state.
	{from: []string{"@node/internal/jobtracker"}, never: []string{"@node/internal/tasktracker", "@node/internal/mapreduce/worker"}},
	{from: []string{"@node/internal/tasktracker"}, never: []string{"@node/internal/jobtracker", "@fsm", raft}, except: []string{"@fsm/model"}},
	{
		from:  []string{"@node/internal/mapreduce", "@node/internal/jobfiles"},
		never: []string{"@node/internal/jobtracker", "@node/internal/tasktracker", "@fsm"}, except: []string{"@fsm/model"},
	},
	{from: []string{"@cmd"}, never: []string{"@node/internal/testing"}},

	// The packages for users' programs are built on node/internal, and link nothing of a daemon.
	{from: []string{"@node/internal"}, never: []string{"@node/client", "@node/jobspec", "@node/launch"}},
	{
		from:  []string{"@node/client", "@node/jobspec", "@node/launch", "@node/storage"},
		never: []string{raft, "github.com/hashicorp/raft-boltdb", "go.etcd.io/bbolt", "github.com/hashicorp/memberlist"},
	},
}

var topFolders = []string{"@cluster", "@cmd", "@fsm", "@node", "@test"}

func TestImports(t *testing.T) {
	uses := readUses(t, os.DirFS(".."))
	for _, violation := range violations(uses) {
		t.Error(violation)
	}
	// A package that has moved must not slip from under its rule.
	for _, r := range rules {
		for _, from := range r.from {
			if !slices.ContainsFunc(slices.Collect(maps.Keys(uses)), func(pkg string) bool { return within(pkg, from) }) {
				t.Errorf("a rule is for %s, where there is no package", from)
			}
		}
	}
}

func TestViolationsAreFound(t *testing.T) {
	tree := fstest.MapFS{}
	for name, source := range map[string]string{
		"cluster/gossip/a.go":                    `import "@fsm/model"`,
		"fsm/a.go":                               `import ("net/http"; "time"; "@fsm/model"); var d time.Duration`,
		"fsm/a_test.go":                          `import "os"`,
		"fsm/internal/sweep/a_darwin.go":         `import clock "time"; var now = clock.Now`,
		"node/a.go":                              `import ("@cluster"; "@fsm"; "@cmd/drover")`,
		"node/api/a.go":                          `import ("@fsm"; "@fsm/model")`,
		"node/internal/tasktracker/spool/a.go":   `import "@fsm/model"`,
		"node/internal/tasktracker/session/a.go": `import "@node/api"`,
		"node/client/a.go":                       `import "@cluster"`,
		"cluster/a.go":                           `import "go.etcd.io/bbolt"`,
		"node/internal/jobtracker/leader/a.go":   `import ("@node/internal/tasktracker/spool"; "@node/jobspec")`,
		"util/a.go":                              ``,
	} {
		tree[name] = &fstest.MapFile{Data: []byte("package p; " + strings.ReplaceAll(source, "@", module))}
	}
	want := []string{
		"@cluster/gossip -> @fsm/model is not allowed",
		"@fsm -> net/http is not allowed",
		"@fsm/internal/sweep -> time.Now is not allowed",
		"@node -> @cmd/drover is not allowed",
		"@node/client -> @cluster -> go.etcd.io/bbolt is not allowed",
		"@node/internal/jobtracker/leader -> @node/internal/tasktracker/spool is not allowed",
		"@node/internal/jobtracker/leader -> @node/jobspec is not allowed",
		"@node/internal/tasktracker/session -> @node/api -> @fsm is not allowed",
		"@util is outside the top-level folders",
	}
	if diff := cmp.Diff(want, violations(readUses(t, tree))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// readUses returns each package's imports, and the names that it takes from package
// time. It reads the files of every platform, but no tests.
func readUses(t *testing.T, tree fs.FS) map[string][]string {
	t.Helper()
	uses := map[string][]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"), strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err == nil {
			pkg := "@" + path.Dir(name)
			uses[pkg] = append(uses[pkg], usesOf(file)...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return uses
}

func usesOf(file *ast.File) (uses []string) {
	timeAs := "time"
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
		uses = append(uses, strings.Replace(imported, module, "@", 1))
		if imported == "time" && spec.Name != nil {
			timeAs = spec.Name.Name
		}
	}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if pkg, ok := selector.X.(*ast.Ident); ok && pkg.Name == timeAs {
				uses = append(uses, "time."+selector.Sel.Name)
			}
		}
	}
	return uses
}

func violations(uses map[string][]string) (found []string) {
	for _, pkg := range slices.Sorted(maps.Keys(uses)) {
		if !within(pkg, topFolders...) {
			found = append(found, pkg+" is outside the top-level folders")
		}
		for _, r := range rules {
			if within(pkg, r.from...) {
				found = append(found, r.follow(uses, pkg, pkg, map[string]bool{})...)
			}
		}
	}
	return found
}

// follow returns the ways in which pkg, reached by a chain of imports, breaks the rule.
func (r rule) follow(uses map[string][]string, pkg, chain string, seen map[string]bool) (found []string) {
	for _, used := range uses[pkg] {
		if seen[used] {
			continue
		}
		seen[used] = true
		if longer := fmt.Sprint(chain, " -> ", used); within(used, r.never...) && !within(used, r.except...) {
			found = append(found, longer+" is not allowed")
		} else {
			found = append(found, r.follow(uses, used, longer, seen)...)
		}
	}
	return found
}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(name+"/", root+"/") })
}
