package runcmd

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

func TestShWordsAreOneLineThatShReadsBack(t *testing.T) {
	texts := []string{"", "plain", "a b", "~", "#", "a=b", "if", "*", `it's "$x" \`, "`x`", "é\uFFFD", "caf\xe9", "-\t%s\\n'7", "a\nb\n\n", "\n", "\x1b[2J\u202e"}
	script := `printf '%s\0' ` + strings.Join(present.Each(texts, shWord), " ")
	if screen.Escape(script) != script {
		t.Errorf("%q is not fit for a terminal", script)
	}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
	if want := strings.Join(texts, "\x00") + "\x00"; string(out) != want || err != nil {
		t.Errorf("%s prints %q, want %q: %v", script, out, want, err)
	}
}
