package java

import (
	"math"
	"strings"
	"testing"
)

func TestTextReplacesEachMalformedSequenceOnce(t *testing.T) {
	for in, want := range map[string]string{
		"é\uFFFD😀": "é?😀", "a\xffb": "a?b", "\x80\x80": "??", "\xc0\xaf": "??", "\xe2\x82a": "?a", "\xe2\x82": "?",
		"\xed\xa0\x80": "?", "\xed\xa0\x80\x80": "??", "\xe0\x80\x80": "???", "\xf0\x9f\x98é": "?é", "\xf4\x90\x80\x80": "????",
	} {
		if got := strings.ReplaceAll(string(Text([]byte(in))), "\uFFFD", "?"); got != want {
			t.Errorf("Text(%q) = %q; want %q", in, got, want)
		}
	}
}

func TestCompareGoesByUTF16(t *testing.T) {
	rising := []string{"", "Z", "a", "ab", "é", "\uD7FF", "😀", "\uE000", "\uFFFD"}
	for i := 1; i < len(rising); i++ {
		a, b := []byte(rising[i-1]), []byte(rising[i])
		if Compare(a, b) != -1 || Compare(b, a) != 1 || Compare(b, b) != 0 {
			t.Errorf("%q does not come before %q", a, b)
		}
	}
}

func TestDoubles(t *testing.T) {
	for in, want := range map[string]string{
		"3": "3.0", "-0": "-0.0", "\t +.5\t": "0.5", "2.5f": "2.5", "1D": "1.0", "0x1p4": "16.0", "0.001": "0.001", "0.0009": "9.0E-4",
		"9999999": "9999999.0", "1e7": "1.0E7", "12500000": "1.25E7", "-1.5e-100": "-1.5E-100", "5e-324": "4.9E-324",
		"1e999": "Infinity", "-Infinity": "-Infinity", "NaN": "NaN",
		"": "", "d": "", "inf": "", "nan": "", "1_0": "", "1,5": "",
	} {
		got := ""
		if f, ok := ParseDouble([]byte(in)); ok {
			got = string(AppendDouble(nil, f))
		}
		if got != want {
			t.Errorf("%q became %q; want %q", in, got, want)
		}
	}
	if got := string(AppendDouble([]byte("x"), math.MaxFloat64)); got != "x1.7976931348623157E308" {
		t.Errorf("the largest double is %q", got)
	}
}
