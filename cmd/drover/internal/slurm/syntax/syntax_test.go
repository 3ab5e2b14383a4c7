package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// check compares what parse makes of each text with what is wanted, where "error" stands for any error.
func check[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		value, err := parse(text)
		if got := fmt.Sprint(value); err != nil && want != "error" || err == nil && got != want {
			t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
		}
	}
}

var testOptions = Options("J/job-name= H/hold n/ntasks= ntasks-per-node|tasks-per-node= K/kill=?")

func TestParse(t *testing.T) {
	with := func(parse func([]Option, []string) (Settings, []string, error)) func(string) (string, error) {
		return func(line string) (string, error) {
			settings, operands, err := parse(testOptions, strings.Fields(line))
			if _, isUsage := errors.AsType[UsageError](err); err != nil && !isUsage {
				t.Errorf("%q gives %v, which is no UsageError", line, err)
			}
			return fmt.Sprint(settings, operands), err
		}
	}
	check(t, with(ParseLeading), map[string]string{
		"-HJx -n 2 run -H":          "[{hold } {job-name x} {ntasks 2}] [run -H]",
		"--job=a=b --ntasks -1":     "[{job-name a=b} {ntasks -1}] []",
		"--tasks 3 --kill 1":        "[{ntasks-per-node 3} {kill }] [1]",
		"-K1 --kill=0 -- -H":        "[{kill 1} {kill 0}] [-H]",
		"--job-name= - -H":          "[{job-name }] [- -H]",
		"--ntask 2":                 "error",
		"--hold=yes":                "error",
		"-J":                        "error",
		"-Z":                        "error",
		"--=x":                      "error",
		"--ntasks-per-node-count 2": "error",
	})
	check(t, with(Parse), map[string]string{"7 -H 8 -J x -- -n": "[{hold } {job-name x}] [7 8 -n]"})
}

func TestDirectives(t *testing.T) {
	check(t, func(script string) (Settings, error) { return Directives(testOptions, []byte(script)) }, map[string]string{
		"#!/bin/sh\n\n \t\n  # note\n#SBATCH\t-H\t-n2 \ntrue\n#SBATCH -J late": "[{hold } {ntasks 2}]",

		"\ufeff#!/bin/sh\r\n#SBATCH -J dos\r\n":    "[{job-name dos}]",
		"#SBATCH -J 'a # b' # it's a note":         "[{job-name a # b}]",
		"#SBATCH -J a#b":                           "[{job-name a}]",
		`#SBATCH --job-name="it's $HOME"\ \"`:      `[{job-name it's $HOME "}]`,
		"#SBATCH -J '' -H":                         "[{job-name } {hold }]",
		"##SBATCH -H\n# SBATCH -H\n #SBATCH -H":    "[]",
		"#SBATCH\n#sbatch -H\n#SBATCH # a comment": "[]",

		"#SBATCH -J two words": "error",
		"#SBATCH -J \"open":    "error",
		"#SBATCH \u2013n 2":    "error",
		"#SBATCH hetjob":       "error",
	})
	if _, err := Directives(testOptions, []byte("#!/bin/sh\n\n#SBATCH --nonsense\n")); err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("the error %v does not name the line", err)
	}
}

func TestParseLimit(t *testing.T) {
	check(t, ParseLimit, map[string]string{
		"90": "1h30m0s", "0:01": "1m0s", "4:30": "5m0s", "100:00:00": "100h0m0s", "2-3": "51h0m0s", "1-2:03": "26h3m0s", "1-0:0:1": "24h1m0s",
		"0": "0s", "-1": "0s", "infinite": "0s",
		"": "error", "1h": "error", "1.5": "error", "1:2:3:4": "error", "1-": "error", "-5": "error", "4000000000-0": "error",
	})
}

func TestClocks(t *testing.T) {
	check(t, func(text string) (string, error) {
		d, err := time.ParseDuration(text)
		return Clock(d) + " " + ShortClock(d), err
	}, map[string]string{
		"-1s": "00:00:00 0:00", "9.9s": "00:00:09 0:09", "10m": "00:10:00 10:00", "1h": "01:00:00 1:00:00", "25h1s": "1-01:00:01 1-01:00:01",
	})
}

func TestParseMoment(t *testing.T) {
	now := time.Date(2026, 3, 4, 5, 6, 7, 0, time.FixedZone("", 3600))
	check(t, func(text string) (string, error) {
		moment, err := ParseMoment(text, now)
		return moment.Format("2006-01-02 15:04:05-07"), err
	}, map[string]string{
		"today": "2026-03-04 00:00:00+01", "now-2days": "2026-03-02 05:06:07+01", "now+90": "2026-03-04 05:07:37+01", "10:30": "2026-03-04 10:30:00+01",
		"2025-12-31T23:00": "2025-12-31 23:00:00+01", "01/02/25": "2025-01-02 00:00:00+01", "0201": "2026-02-01 00:00:00+01",
		"now-1year": "error", "now-": "error", "2026-13-01": "error", "now-2000000000weeks": "error",
	})
}

func TestMemory(t *testing.T) {
	check(t, func(text string) (string, error) {
		mib, err := ParseMemory(text)
		return Memory(mib), err
	}, map[string]string{
		"0": "0M", "1000": "1000M", "2048": "2G", "4GB": "4G", "256mb": "256M", "1025K": "2M", "1t": "1T",
		"": "error", "1.5G": "error", "G": "error", "4GiB": "error", "-1": "error", "4B": "error", "99999999999T": "error",
	})
}

func TestHosts(t *testing.T) {
	check(t, ExpandHosts, map[string]string{
		"a[08-10],b c[1,3]": "[a08 a09 a10 b c1 c3]", "r[1-2]n[1-2].x": "[r1n1.x r1n2.x r2n1.x r2n2.x]", "": "[]",
		"a[1": "error", "a]": "error", "a[]": "error", "a[3-1]": "error", "a[x]": "error", "a[0-4000000000]": "error", "a[1-999]b[1-999]": "error",
	})
	for _, list := range []string{"a", "a7", "a[08-10,12],b,b[9-11]", "a[1,01]", "10.0.0.[1-2]"} {
		if hosts, err := ExpandHosts(list); err != nil || CompressHosts(hosts) != list {
			t.Errorf("%q comes back as %q, %v", list, CompressHosts(hosts), err)
		}
	}
	if got := slices.SortedFunc(slices.Values([]string{"n10", "n9", "m"}), CompareHosts); !slices.Equal(got, []string{"m", "n9", "n10"}) {
		t.Errorf("the order is %v", got)
	}
}

func TestParseArray(t *testing.T) {
	check(t, func(text string) (string, error) {
		indexes, throttle, err := ParseArray(text)
		return fmt.Sprint(indexes, " ", throttle), err
	}, map[string]string{
		"0": "0 0", "9,1-3%2": "1-3,9 2", "0-7:2": "0,2,4,6 0", "0-99:2": "0-98:2 0", "1-5,3-7,7": "1-7 0", "1-9:2,2-8:2": "1-9 0", "[1-2]": "1-2 0",
		"": "error", "5-1": "error", "1-5:0": "error", "1,": "error", "1%": "error", "10000000": "error", "-1": "error",
	})
	indexes, _, _ := ParseArray("1-3,10-50:10")
	if got := indexes.Slice(2, 3).String(); got != "3,10,20" {
		t.Errorf("the slice is %s", got)
	}
}

func TestParseID(t *testing.T) {
	check(t, ParseID, map[string]string{
		"7": "{7  }", "7_3": "{7 3 }", "7_[1-3%2]": "{7 1-3 }", "7_*": "{7  }", "7_0.batch": "{7 0 batch}", "job_202612251200_0007": "{7  }",
		fmt.Sprint(ElementID(7, 0)): "{7 0 }", fmt.Sprint(ElementID(1<<35, ArraySize-1)): "{34359738368 9999999 }",
		"": "error", "0": "error", "x": "error", "7_": "error", "-7": "error", "99999999999": "error",
	})
}

func TestExpandPattern(t *testing.T) {
	values := map[byte]string{'j': "42", 'J': "42.1", 'x': "%j", 's': "batch"}
	check(t, func(pattern string) (string, error) { return ExpandPattern(pattern, values), nil }, map[string]string{
		"%j-%4j-%4J": "42-0042-0042.1", "%99j": "0000000042", "%9x.%9s": "%j.batch", "%%j%": "%j%", "%a %5q": "%a %5q", `\%j-%j`: "%j-%j",
	})
}

func TestParseSignal(t *testing.T) {
	check(t, ParseSignal, map[string]string{"sigusr1": "USR1", "15": "TERM", "0": "error", "USR1:main": "error", "SEGV": "error"})
}
