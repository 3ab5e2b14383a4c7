package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A manual holds the sh blocks of some pages, and knows which have been taken.
type manual struct {
	blocks map[string][]string // by the heading above them

	mu     sync.Mutex
	unused map[string]bool
}

func readManual(t *testing.T, pages ...string) *manual {
	m := &manual{blocks: map[string][]string{}, unused: map[string]bool{}}
	for _, page := range pages {
		text, err := os.ReadFile(filepath.Join("../../docs", page))
		harness.Must(t, err)

		var heading string
		for i, part := range strings.Split(string(text), "```") {
			if isProse := i%2 == 0; isProse {
				for line := range strings.Lines(part) {
					if strings.HasPrefix(line, "#") {
						heading = strings.Trim(line, "# \n")
					}
				}
			} else if script, ok := strings.CutPrefix(part, "sh\n"); ok {
				m.blocks[heading] = append(m.blocks[heading], strings.ReplaceAll(script, "amd64", runtime.GOARCH))
				m.unused[blockName(heading, len(m.blocks[heading]))] = true
			}
		}
	}
	return m
}

func blockName(heading string, n int) string { return fmt.Sprintf("block %d of %q", n, heading) }

// block returns the nth under a heading, from 1.
func (m *manual) block(t *testing.T, heading string, n int) string {
	t.Helper()
	if n > len(m.blocks[heading]) {
		t.Fatalf("the docs have no %s", blockName(heading, n))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.unused, blockName(heading, n))
	return m.blocks[heading][n-1]
}

func (m *manual) unusedBlocks() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.unused {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}
