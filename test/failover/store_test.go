package failover_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/drover/drover/test/harness"
)

func TestDamagedLogStopsItsJobtracker(t *testing.T) {
	const marker = "a name to find in the log"
	s := startScene(t, 1)
	s.Gate.Admit(1)
	s.ExpectResults(s.RunSweep(1, "--name", marker), 1)
	s.Check() // so every log has the job

	victim := s.Followers()[0]
	harness.Kill(victim)
	path := filepath.Join(victim.Data, "raft.db")
	sound, err := os.ReadFile(path)
	harness.Must(t, err)

	// The file's first two pages say where everything else is.
	header := 2 * os.Getpagesize()
	noise := make([]byte, len(sound))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	for _, damage := range []struct {
		name string
		data []byte
	}{
		{"emptied", nil},
		{"cut inside its header", sound[:100]},
		{"cut after its header", sound[:header]},
		{"scrambled", noise},
		{"scrambled after its header", slices.Concat(sound[:header], noise[header:])},
		{"changed in one letter", bytes.ReplaceAll(sound, []byte(marker), []byte("A"+marker[1:]))},
	} {
		t.Log("raft.db is", damage.name)
		harness.Must(t, os.WriteFile(path, damage.data, 0o600))
		victim.Start()
		victim.ExpectExit(2)
		expectText(t, lastWords(t, victim), path+" is damaged", "drover cluster remove "+victim.Name)

		left, err := os.ReadFile(path)
		harness.Must(t, err)
		if !bytes.Equal(left, damage.data) {
			t.Fatal("the jobtracker wrote to its damaged log")
		}
	}

	harness.Must(t, os.WriteFile(path, sound, 0o600))
	s.StartAll()
	s.ExpectUndisturbed(1)
}
