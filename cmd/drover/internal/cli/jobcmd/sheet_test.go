package jobcmd

import (
	"strings"
	"testing"
)

func TestFormulasStayText(t *testing.T) {
	for _, cell := range []string{"=1+1", "+A1", "-1+2", "-", "@SUM(A1)", "\t1", "\rx", " =1", "\n=1", "-1\n+2", "--flag", "-inf", "-1,5"} {
		if got := escapeFormula(cell); got != "'"+cell {
			t.Errorf("asText(%q) = %q", cell, got)
		}
	}
	for _, cell := range []string{"", "-1.5", "+3", "-.5", "-1e-07", "007", "a=b", "'x", " x"} {
		if got := escapeFormula(cell); got != cell {
			t.Errorf("asText(%q) = %q", cell, got)
		}
	}
}

func TestNoColumnIsLostToAClash(t *testing.T) {
	for columns, want := range map[string]string{
		"":                  "task,item,state",
		"item,seed":         "task,item,seed,state",
		"State,task":        "task,input_State,input_task,state",
		"state,input_state": "task,input_state_2,input_state,state",
		"a,A,a":             "task,a,input_A,input_a_2,state",
	} {
		names := strings.FieldsFunc(columns, func(r rune) bool { return r == ',' })
		if got := strings.Join(headings(names, "task", "item", "state"), ","); got != want {
			t.Errorf("the columns %s are headed %s, want %s", columns, got, want)
		}
	}
}
