package jobspec_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/node/jobspec"
)

const (
	psqlTable = `
 id |  name   |  lr
----+---------+------
  1 | Zoë, jr |  0.5
 10 | 日本語  |
 11 | a|"b"   | 0.25
(3 rows)

`
	mysqlTable = `
+------+-----------+------+
| id   | name      | lr   |
+------+-----------+------+
|    1 | Zoë, jr   |  0.5 |
|   10 | 日本語    | NULL |
|   11 | a|"b"     | 0.25 |
+------+-----------+------+
`
	sqliteTable = "id  name     lr  \n--  -------  ----\n1   Zoë, jr  0.5 \n10  日本語          \n11  a|\"b\"    0.25\n"
)

func TestSetCSVReadsTablesAsProgramsWriteThem(t *testing.T) {
	const three = `id|name|lr/1|Zoë, jr|0.5/10|日本語|/11|a|"b"|0.25`
	for _, c := range []struct{ program, text, want string }{
		{"psql", psqlTable, three},
		{"psql, one column", " name \n------\n a, b\n 日本\n(2 rows)\n\n", "name/a, b/日本"},
		{"psql -A", "id|name\n1|a, b\n2|\n(2 rows)\n", "id|name/1|a, b/2|"},
		{"mysql --table", mysqlTable, strings.Replace(three, "語|", "語|NULL", 1)},
		{"mysql --table, copied from a terminal", strings.ReplaceAll(mysqlTable[1:], "\n", "  \n") + "  \n", strings.Replace(three, "語|", "語|NULL", 1)},
		{"mysql --table, one column", "+------+\n| name |\n+------+\n| a    |\n+------+\n", "name/a"},
		{"mysql, with its count", mysqlTable + "3 rows in set (0.01 sec)\n", strings.Replace(three, "語|", "語|NULL", 1)},
		{"sqlcmd", "id  name\n--- ----\n  1 a   \n\n(1 rows affected)\n", "id|name/1|a"},
		{"SQL*Plus, as CSV", "\n\"name\"\n\"a\"\n\"b\"\n\n2 rows selected.\n", "name/a/b"},
		{"mysql --batch", "id\tname\n1\ta, b\n2\tNULL\n", "id|name/1|a, b/2|NULL"},
		{"sqlite3 -header", "id|name\n1|a, b\n2|5\" disk\n", `id|name/1|a, b/2|5" disk`},
		{"sqlite3 -header -column", sqliteTable, three},
		{"sqlite3 -header -column, trimmed", "id  name\n--  ----\n1   a  b\n2\n3   c\n", "id|name/1|a  b/2|/3|c"},
		{"pandas", ",name,lr\n0,a,\n1,b,0.5\n", "column 1|name|lr/0|a|/1|b|0.5"},
		{"pandas, two levels", ",,name,lr\nx,0,a,1\nx,1,b,2\n", "column 1|column 2|name|lr/x|0|a|1/x|1|b|2"},
		{"polars", "name,lr\n\"\",0.5\nb,\n", "name|lr/|0.5/b|"},
		{"write.csv", "\"\",\"name\",\"lr\"\n\"1\",\"a\",NA\n", "column 1|name|lr/1|a|NA"},
		{"write.table", "\"lr\" \"name\"\n\"1\" NA \"\"\n\"2\" 0.5 \"a \\\"b\\\", c\"\n", `column 1|lr|name/1|NA|/2|0.5|a "b", c`},
		{"write.table, no row names", "\"lr\" \"name\"\nNA \"a b\"\n", "lr|name/NA|a b"},
	} {
		for _, text := range []string{c.text, "\uFEFF" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			for _, command := range []string{"{name}", "{}"} {
				job := jobspec.New(command)
				if remark, err := job.SetCSV(strings.NewReader(text)); err != nil || tableOf(job) != c.want || remark != "" && command != "{}" {
					t.Errorf("%s, for %s: got %q and the remark %q, want %q: %v", c.program, command, tableOf(job), remark, c.want, err)
				}
			}
		}
	}
}

func TestSetCSVRefusesWhatAShellLeavesInDoubt(t *testing.T) {
	long := strings.Repeat("x", 60)
	for _, c := range []struct{ fault, text, want string }{
		{"psql breaks a cell", " id | name \n----+------\n  1 | a   +\n    | b\n(1 row)\n", "says (1 row), but 2 lines"},
		{"psql -A breaks a cell", "name\na\nb\n(1 row)\n", "says (1 row), but 2 lines"},
		{"mysql breaks a cell", "+------+\n| name |\n+------+\n| a\nb  |\n+------+\n", "line 4 does not fit"},
		{"sqlite3 breaks the last cell", "id  name\n--  ----\n1   a   \n    b   \n", "line 4 may be a row, or the rest"},
		{"sqlite3 breaks the first cell", "name  id\n----  --\na     1 \nb       \n", "line 4 may be a row, or the rest"},
		{"sqlite3 wraps a cell", "name\n" + strings.Repeat("-", 60) + "\n" + long + "\nx\n", "line 4 may be a row, or the rest"},
		{"sqlite3 sets rows apart", "name\n----\na\nb\n\nc\n", "line 6 comes after the table's end on line 5"},
		{"wide characters shift a row", "name    id\n------  --\n日本語  7 \n", "line 3 does not fit"},
		{"a cell overflows", "id  name\n--  ----\n100 a\n", "line 3 does not fit"},
		{"two tables", mysqlTable + mysqlTable, "line 11 comes after"},
		{"a commented row", strings.Replace(psqlTable, " 10", "#10", 1), "line 5 looks like a row that is commented out"},
		{"totals", "name   n\n-----  -\na      1\nTotal  1\n", "line 4 looks like a row of totals"},
		{"a bar in a cell", "id|name\n1|a|b\n", "line 2 has 3 cells"},
		{"quotes between bars", "id|name\n1|\"a\"\n", "line 2 has a quote that may be text"},
		{"no header", "1|a\n2|b\n", "sqlite3 -header"},
		{"Markdown", "|id|name|\n|--|----|\n|1|a|\n", "{name} is no column"},
		{"row names, or a missing name", "id\tname\n1\t2\tx\n", "name every column"},
	} {
		job := jobspec.New("{name}")
		if _, err := job.SetCSV(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q and the error %v, want one with %q", c.fault, tableOf(job), err, c.want)
		}
	}
}
