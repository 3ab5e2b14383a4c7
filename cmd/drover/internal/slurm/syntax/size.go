package syntax

import (
	"fmt"
	"strconv"
	"strings"
)

// MiB is the unit in which Slurm counts memory.
const MiB = 1 << 20

// ParseMemory reads a size such as 500, 4G or 4GB, and returns it in MiB, rounded up.
func ParseMemory(text string) (uint64, error) {
	digits := strings.TrimRight(text, "KMGTBkmgtb")
	shifts := map[string]int{"K": 0, "KB": 0, "": 10, "M": 10, "MB": 10, "G": 20, "GB": 20, "T": 30, "TB": 30}
	shift, known := shifts[strings.ToUpper(text[len(digits):])]
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || !known || n > 1<<(40-shift) {
		return 0, fmt.Errorf("%.40q is not a size: write a whole number of megabytes, or one with K, M, G or T, up to 1024T", text)
	}
	return (n<<shift + 1023) >> 10, nil
}

// Memory writes a size in MiB with the largest unit that leaves a whole number.
func Memory(mib uint64) string {
	units := "MGT"
	for mib > 0 && mib%1024 == 0 && len(units) > 1 {
		mib, units = mib/1024, units[1:]
	}
	return strconv.FormatUint(mib, 10) + units[:1]
}
