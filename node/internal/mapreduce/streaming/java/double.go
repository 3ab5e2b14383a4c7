package java

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"strings"
)

// ParseDouble reads what Double.parseDouble does.
func ParseDouble(text []byte) (f float64, ok bool) {
	text = Trim(text)
	switch string(text) {
	case "NaN", "+NaN", "-NaN":
		return math.NaN(), true
	case "Infinity", "+Infinity":
		return math.Inf(1), true
	case "-Infinity":
		return math.Inf(-1), true
	}
	if len(text) == 0 || bytes.ContainsAny(text, "_nN") { // Go alone takes 1_000, inf and nan
		return 0, false
	}
	if last := len(text) - 1; strings.IndexByte("dDfF", text[last]) >= 0 {
		text = text[:last]
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// AppendDouble appends what Double.toString returns: 3.0, 0.001, 1.25E7.
func AppendDouble(to []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(to, "NaN"...)
	case math.IsInf(f, 1):
		return append(to, "Infinity"...)
	case math.IsInf(f, -1):
		return append(to, "-Infinity"...)
	case size < 1e7 && f == math.Trunc(f):
		return strconv.AppendFloat(to, f, 'f', 1, 64)
	case size < 1e7 && size >= 1e-3:
		return strconv.AppendFloat(to, f, 'f', -1, 64)
	}
	text := strconv.FormatFloat(f, 'E', -1, 64)
	if !strings.Contains(text, ".") {
		text = strconv.FormatFloat(f, 'E', 1, 64)
	}
	digits, exponent, _ := strings.Cut(text, "E")
	power, _ := strconv.ParseInt(exponent, 10, 64) // drops the plus and the padding
	return strconv.AppendInt(append(append(to, digits...), 'E'), power, 10)
}
