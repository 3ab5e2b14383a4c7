package jobspec_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
)

// tableOf shows a job's columns and then its rows, with | between cells and / between rows.
func tableOf(job *jobspec.Job) string {
	rows := append([]string{string(model.Row(job.Spec.Columns))}, items(job)...)
	return strings.ReplaceAll(strings.Join(rows, "/"), "\x00", "|")
}

func tableJob(t testing.TB, text string, command ...string) *jobspec.Job {
	t.Helper()
	job := jobspec.New(command...)
	_, err := job.SetCSV(strings.NewReader(text))
	must(t, err)
	return job
}

func TestSetCSVReadsFilesAsPeopleSaveThem(t *testing.T) {
	const clean, want = "id,note\n007,\"a\nb\"\n8, é \n", "id|note/007|a\nb/8| é "
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":               clean,
		"no final newline":    strings.TrimSuffix(clean, "\n"),
		"semicolons":          with(",", ";"),
		"tabs":                with(",", "\t"),
		"sep line":            "\uFEFFsep=|\r\n" + with(",", "|"),
		"padded sep line":     "\"SEP=;\";\n" + with(",", ";"),
		"BOM and CRLF":        "\uFEFF" + with("\n", "\r\n"),
		"CR":                  with("\n", "\r"),
		"CR, and LF in cells": with("a\nb", "a\nb", "\n", "\r"),
		"CRCRLF":              with("a\nb", "a\nb", "\n", "\r\r\n"),
		"Unicode text":        inUTF16(binary.LittleEndian, "\uFEFF"+with(",", "\t", "\n", "\r\n")),
		"all quoted":          "\"id\";\"note\"\n\"007\";\"a\nb\"\n\"8\";\" é \"\n\"\";\"\"\n",
		"empty rows":          "\n,,,\n" + with("note\n", "note\n\n , \n") + ",\n\n",
		"empty columns":       ",id,,note,,\n,007,,\"a\nb\",,\n,8,, é \n",
		"rows end in a comma": with("\"\n8", "\",\n8", "é ", "é ,"),
		"spaces in names":     with("id,note", " id\u00a0, note "),
		"title, set off":      "Runs of May\n\n" + clean,
	} {
		for _, command := range []string{"{id}{note}", "{ NOTE }", "{}"} {
			job := jobspec.New(command)
			if _, err := job.SetCSV(iotest.OneByteReader(strings.NewReader(text))); err != nil || tableOf(job) != want {
				t.Errorf("%s, for %s: got %q, want %q: %v", name, command, tableOf(job), want, err)
			}
		}
	}
}

func TestSetCSVFollowsThePlaceholders(t *testing.T) {
	for _, c := range []struct{ command, text, want, remark string }{
		{"{a}", "Title\na,b\n1,2", "a|b/1|2", "line 2"},
		{"{a}", "Title;;\n;;\nBy:;Ann;\na;b;c\n1;2;3", "a|b|c/1|2|3", "line 4"},
		{"{a}", "May 3, 2026\n\na,b\n1,2", "a|b/1|2", "line 3"},
		{"{a}", "May 3, 2026\na;b\n1;2", "a|b/1|2", "line 2"},
		{"{a}", "\"Big\" runs\na,b\n1,2", "a|b/1|2", "line 2"},
		{"{seed}", "Seed,\nseed,b\n1,2", "seed|b/1|2", "line 2"},
		{"{seed}{b}", "Seed\nseed,b\n1,2", "seed|b/1|2", "line 2"},
		{"{seed}", "Our seeds\nseed\n1", "seed/1", "line 2"},
		{"{lr}", "lr;n\n0,5;1\n1,5;2", "lr|n/0,5|1/1,5|2", ""},
		{"{}", "lr;n\n0,5;1\n1,5;2", "lr|n/0,5|1/1,5|2", `line 1 is taken for the header, and makes no task: "lr", "n"`},
		{"{}", "lr\n1\n2", "lr/1/2", "line 1"},
		{"{lr}", "lr\n0,5\n,,,\n1,5", "lr/0,5/1,5", ""},
		{"{city}", "city\nRome, Italy\n\"a,b\"\nx;y\tz\ncity\n\",\"", "city/Rome, Italy/a,b/x;y\tz/city/,", ""},
		{"{a}", "a\n" + strings.Repeat("x\n", 60) + "y,z", "a/" + strings.Repeat("x/", 60) + "y,z", ""},
		{"{size, cm}", "size, cm;n\n1,5;2", "size, cm|n/1,5|2", ""},
		{"{b}", "a, b\n1, 2", "a|b/1| 2", "the space after each separator"},
		{"{a}", "a,b,c\n1,x,2\n\n\"Total:\",,2\n,,", "a|b|c/1|x|2/Total:||2", "line 4 looks like a row of totals"},
		{"{a}", "a,b\n1,2\n# 3,4\n#later\n5,6", "a|b/1|2/5|6", "comments make no task: 2, from line 3"},
		{"{a}", "a,b\n#f00,1\n#0f0,2", "a|b/#f00|1/#0f0|2", ""},
		{"{a}", "a,b\nred,1\n\"#0f0\",2", "a|b/red|1/#0f0|2", ""},
		{"{a}", "a,b\nm,g\ns,h", "a|b/m|g/s|h", ""},
		{"{a}", "a\nauto\n0.1", "a/auto/0.1", ""},
		{"{a}", ",a,b\n0,x,2\n1,y,3", "column 1|a|b/0|x|2/1|y|3", ""},
		{"{a}", "\"\",\"a\"\n\"1\",5", "column 1|a/1|5", ""},
		{"{a}", "\"a\"\t\"b\"\n\"1\"\t5\t\"x\"", "column 1|a|b/1|5|x", ""},
		{"{a}", "a,b, B\n1,2,3", "a|column 2|column 3/1|2|3", ""},
		{"{a}", "a,b,c\n1,\"Big\" one, \"x\"", "a|b|c/1|\"Big\" one| \"x\"", ""},
		{"{a}", "a,b,\n1,2,\n3,4,check\n,,and this", "a|b/1|2/3|4", "no column name: 2, from line 3"},
		{"{a}", "a,b,c\n1,2," + strings.Repeat("x", model.MaxItemBytes), "a|b|c/1|2|", "too long or has no column name: 1, from line 2"},
		{"{a}", "Our runs\n--------\na,b\n1,2", "a|b/1|2", "line 3"},
		{"{cmd}", "cmd\nls|wc\n--", "cmd/ls|wc/--", ""},
		{"{a}", "\"a\"\n\"1\" \"x y\"", "column 1|a/1|x y", ""},
		{"{a}", "a\n[x]\n[y]", "a/[x]/[y]", ""},
		{"{a}", "# by ann, in May\n# v2\na,b\n1,2", "a|b/1|2", "line 3"},
		{"{a}", "a,b\nx,1\ny,2\nall,4", "a|b/x|1/y|2/all|4", ""},
		{"{a}", "a,b\n,1\n,2\n,3", "a|b/|1/|2/|3", ""},
		{"{a}", "a,b\nx,1\ny,2\nsum,3\nz,4", "a|b/x|1/y|2/sum|3/z|4", ""},
		{"{a}", "a,b\nx,1\ny,2\n\"\",3", "a|b/x|1/y|2/|3", "line 4 looks like a row of totals"},
		{"{a}", "a,b\nfree,x\ntotal,x", "a|b/free|x/total|x", ""},
		{"{a}", "a,b\ntotal,1\nsum,1", "a|b/total|1/sum|1", ""},
		{"{a}{b}", "a,b\nb,a", "a|b/b|a", ""},
		{"{2025}", "2025,2026\n1,2", "2025|2026/1|2", ""},
		{"{a}", "a,b\n5\" disk,\"say \"\"hi\"\"\"\n,caf\xe9\n=1+1,\"x\ry\"", "a|b/5\" disk|say \"hi\"/|caf\xe9/=1+1|x\ry", ""},
	} {
		job := jobspec.New(c.command)
		remark, err := job.SetCSV(strings.NewReader(c.text))
		if err != nil || tableOf(job) != c.want || !strings.Contains(remark, c.remark) || c.remark == "" && remark != "" {
			t.Errorf("%s of %q: got %q and the remark %q, want %q and %q: %v", c.command, c.text, tableOf(job), remark, c.want, c.remark, err)
			continue
		}
		checkAccepted(t, job)
	}
}

func TestATableEndsWithItsSection(t *testing.T) {
	const sheet = "[Header]\nVersion,2\nRun,may\n\n[Reads]\n151\n\n[Lane_Data]\nSample,Index,Lane\nroot,ACGT,1\nleaf,TGCA,2\n\n[Settings]\nTrim,1\n[Empty]\n"
	var padded strings.Builder
	for line := range strings.Lines(sheet) {
		fmt.Fprintf(&padded, "%s%s\r\n", strings.TrimSpace(line), strings.Repeat(";", 2-strings.Count(line, ",")))
	}
	for _, text := range []string{sheet, strings.ReplaceAll(padded.String(), ",", ";")} {
		for _, command := range []string{"{sample}", "{}"} {
			job := jobspec.New(command)
			remark, err := job.SetCSV(strings.NewReader(text))
			if err != nil || tableOf(job) != "Sample|Index|Lane/root|ACGT|1/leaf|TGCA|2" || !strings.Contains(remark, "[Lane_Data], with its header on line 9") {
				t.Errorf("%s of %q: got %q and the remark %q: %v", command, text, tableOf(job), remark, err)
			}
		}
	}
}

func TestSetCSVRefuses(t *testing.T) {
	var wide strings.Builder
	for i := range model.MaxColumns {
		fmt.Fprintf(&wide, ",c%d", i)
	}
	for _, c := range []struct{ command, text, want string }{
		{"{a}", "", "no rows"},
		{"{a}", "\uFEFF\n,,\n", "no rows"},
		{"{a}", "\na,b\n,\n", "no rows below the header on line 2"},
		{"{a}", "PK\x03\x04\x14\x00", ".xlsx"},
		{"{a}", "\xd0\xcf\x11\xe0\xa1\xb1", "workbook"},
		{"{a}", inUTF16(binary.LittleEndian, "a,b\n1,2"), "line 1 has a NUL"},
		{"{a}", "a,b, A\n1,2,3", `line 1: the columns "a" and "A"`},
		{"{a}{}", "a,,b\n1,,2\n1,x,2", `line 3 has "x" in column 2, which has no name on line 1`},
		{"{a}", "a,b\n\"1\n\",2\n3", "line 4 has 1 of the 2 cells"},
		{"{a}", "sep=;\r\na;b\r\n3\r\n", "line 3 has 1 of the 2 cells"},
		{"{a}", "a,b\n0,5,1", "line 2 has 3 cells, and the header on line 1 has 2"},
		{"{a}", "a,b\n1,x\n0,5,", "line 3 has 3 cells"},
		{"{a}", "a,b\n0,5,\n1,x", "line 3 has 2 cells, the first row 3"},
		{"{a}", "a,b\n1,\"x\n2,y\n", "line 2 opens a quote that is never closed"},
		{"{a}", "a,b\n1,\"x\n2,\"y\"\n", "line 2 opens a quote that ends in the middle of a cell on line 3"},
		{"{a}", "a,b\n1,2\nTotal,2", "line 3 looks like a row of totals: remove it"},
		{"{a}", "a,b\n1,2\nSubtotal,2\n3,4", "line 3 looks like a row of totals"},
		{"{a}", "a,b,c,d,e\nx,$1,5%,y,z\nTotal,$1,5%,-,NA", "line 3 looks like a row of totals"},
		{"{a}", "a,b\nx,1\nx Total,1\ny,2", "line 3 looks like a row of totals"},
		{"{a}", "a,b\nx,0.1\ny,0.2\n,0.3", "line 4 looks like a row of totals"},
		{"{a}", "a,b,c\nx,1,5\ny,2,6\nAll,3,5.5", "line 4 looks like a row of totals"},
		{"{a}", "# May\n[Data],\na,b\n1,2\n[Settings],\nk,v", "line 5 looks like the heading of another section"},
		{"{a}", "a,b\n----,-\nx,y", "line 2 looks like a line under the header"},
		{"{a}", "a,b\n #1,2\n3,4", "line 2 looks like a row that is commented out"},
		{"{a}", "a,b,c\n,mg/dL,m/s2\nx,,\ny,4,5", "line 2 looks like a row of units"},
		{"{a}", "```csv\na\nx\n```", "line 4 looks like the end of a code block"},
		{"{a}", "a,b\n#1,2\n3,4", "line 2 looks like a row that is commented out"},
		{"{a}", "a,b,c\n,mg/L,(in the dark)\nx,4,5", "line 2 looks like a row of units"},
		{"{a}", "a,b\n,-\nx,4", "line 2 looks like a row of units"},
		{"{}", "[One]\na,b\nx,y\n[Two]\nc,d\nx,y", "none is named Data"},
		{"{a}", "[Header]\nk,v\n[Data]\na,b\n1", "line 5 has 1 of the 2 cells"},
		{"{b}", "a,b\n1,\"x\"y", "line 2 has text after a closing quote"},
		{"{b}", "a,b\n1, \"x\"", "line 2 has a space before a quote"},
		{"{a}", "\"a,b\n1,2", "line 1 opens a quote"},
		{"{a}", "a,b\n1,2\n\uFEFFa,b\n3,4", "line 3 repeats the header"},
		{"{a}", "A\na\n1", "line 2 repeats the header"},
		{"{a}", "a\nx\n;", `line 3 is ";"`},
		{"{a}", "x,y\na,b\n1,2", "line 1 may be a row, but is above the header on line 2"},
		{"{a}", "1\na\n2", "line 1 may be a row"},
		{"{a}", "w\nx\ny\nz\na\nb", "line 4 may be a row"},
		{"{a}", "a\na,b\n1,2", "line 1 may be the header of one column, or a title"},
		{"{}", "city\nRome, Italy\nOslo, Norway", "line 1 may be the header, or a title above the header on line 2"},
		{"{}", "name,\nann,x\nbob,y", "line 1 may be the header, or a title"},
		{"{}", "ann,3\nbob,4", "line 1 has numbers"},
		{"{}", "a,b;c\nx,y;z", `',' or ';'`},
		{"{sed}", "Title\nseed;lr\n1;2", `{sed} is no column (line 1 has "Title"; line 2 has "seed", "lr")`},
		{"{größe}", "gr\xf6\xdfe,b\n1,2", "not saved as UTF-8"},
		{"{a}", "a" + wide.String() + "\n1", "limit of 1,000"},
		{"{a}", "a,b\n" + strings.Repeat("1,", 20_000), "line 2 is past the limit of 16,384 cells"},
		{"{a}", ",a\n0,x\n,a\n0,y", "line 3 repeats the header"},
		{"{b}", "a,b\n1," + strings.Repeat("x", model.MaxItemBytes), "line 2 is longer than the limit of 64 KiB"},
	} {
		job := jobspec.New(c.command)
		if _, err := job.SetCSV(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) || tableOf(job) != "" {
			t.Errorf("%s of %.60q: got %q and the error %v, want one with %q", c.command, c.text, tableOf(job), err, c.want)
		}
	}

	for want, input := range map[string]io.Reader{
		"limit of 64 MiB": &endless{text: strings.Repeat("a,b\n", 1024)},
		"disk fault":      io.MultiReader(strings.NewReader("a\n1"), iotest.ErrReader(errors.New("disk fault"))),
	} {
		_, err := jobspec.New("{a}").SetCSV(input)
		wantError(t, err, want)
	}
}

func TestAnyTableReadsBackInAnyDialect(t *testing.T) {
	cell := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"0", "07", "x", "é", " ", ",", ";", "\t", "\n", `"`, "'", "{}", "$x"}), 0, 4),
		func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"id", "Größe", "time (s)", "a,b", "c;d"}), 1, 4, rapid.ID).Draw(t, "names")
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, len(names), len(names)).Filter(func(row []string) bool {
			return strings.Trim(strings.Join(row, ""), " ,;\t\n") != ""
		}), 1, 6).Draw(t, "rows")
		separator := rapid.SampledFrom([]string{",", ";", "\t"}).Draw(t, "separator")
		padding := strings.Repeat(separator, rapid.IntRange(0, 2).Draw(t, "padding"))
		quoteAll := rapid.Bool().Draw(t, "quote all")

		var file strings.Builder
		if rapid.Bool().Draw(t, "title") {
			file.WriteString("Runs of May" + padding + "\n")
		}
		var want []string
		for _, row := range append([][]string{names}, rows...) {
			want = append(want, strings.Join(row, "|"))
			written := slices.Clone(row)
			for i, cell := range row {
				if quoteAll || strings.ContainsAny(cell, separator+"\"\n") {
					written[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
				}
			}
			file.WriteString(strings.Join(written, separator) + padding + "\n")
			file.WriteString(strings.Repeat(padding+"\n", rapid.IntRange(0, 1).Draw(t, "empty rows")))
		}
		text := strings.ReplaceAll(file.String(), "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end"))
		text = rapid.SampledFrom([]string{text, "\uFEFF" + text, inUTF16(binary.LittleEndian, "\uFEFF"+text)}).Draw(t, "file")

		job := jobspec.New("{" + strings.ToLower(strings.Join(names, "}{")) + "}")
		if _, err := job.SetCSV(strings.NewReader(text)); err != nil || tableOf(job) != strings.Join(want, "/") {
			t.Fatalf("got %q, want %q: %v", tableOf(job), want, err)
		}
	})
}

func FuzzSetCSV(f *testing.F) {
	for _, seed := range []string{"a,b\nx,x", "T;\r\n;\r\na;b\r\n\"x\r\n\"\"\";x\r\n", "sep=|\na|\nx|", "a\nx,x\n,,", "\xff\xfea\x00\n\x00x\x00", "x,x\ra,b\r",
		" a | b\n---+---\n x | x\n(1 row)\n", "+---+\n| a |\n+---+\n| x |\n+---+\n", "a  b\n-  -\nx  x\n", "\"a\" \"b\"\n\"1\" x x\n"} {
		f.Add(seed, "{a}")
		f.Add(seed, "{}")
	}
	f.Fuzz(checkCSV)
}

func TestNoJumbleLosesARowInSilence(t *testing.T) {
	jumble := rapid.SliceOf(rapid.SampledFrom([]string{"a", "a", "x", "x", "1", ",", ",", ";", "\t", " ", `"`, "\n", "\n", "\n", "\r", "sep=", "|", "\n--", "-+", " -"}))
	rapid.Check(t, func(r *rapid.T) {
		checkCSV(t, strings.Join(jumble.Draw(r, "text"), ""), rapid.SampledFrom([]string{"{a}", "{}", "{,}"}).Draw(r, "command"))
	})
}

// checkCSV demands that what is taken is a valid job, and that without a remark no x
// of the text is lost.
func checkCSV(t *testing.T, text, command string) {
	job := jobspec.New(command)
	remark, err := job.SetCSV(strings.NewReader(text))
	if err != nil {
		return
	}
	job.Spec.Command = words("true")
	checkAccepted(t, job)
	for _, item := range items(job) {
		if got := strings.Count(item, "\x00") + 1; got != len(job.Spec.Columns) {
			t.Fatalf("the row %q has %d cells for the columns %q", item, got, job.Spec.Columns)
		}
	}
	inUTF16 := strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff")
	if got := tableOf(job); remark == "" && !inUTF16 && strings.Count(got, "x") != strings.Count(text, "x") {
		t.Fatalf("%q lacks some of %q", got, text)
	}
}

func BenchmarkSetCSV(b *testing.B) {
	var text strings.Builder
	text.WriteString("id,rate,model,note\r\n")
	for i := range 100_000 {
		fmt.Fprintf(&text, "%06d,0.001,resnet-50,\"warm, with \"\"decay\"\"\"\r\n", i)
	}
	for b.Loop() {
		tableJob(b, text.String(), "train", "{id}", "{rate}")
	}
}
