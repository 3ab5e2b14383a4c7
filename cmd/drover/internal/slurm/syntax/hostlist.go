package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const maxHosts = 1 << 16

// ExpandHosts returns the names in a list such as node[01-03,7],login.
func ExpandHosts(list string) (hosts []string, _ error) {
	invalid := fmt.Errorf("%.100q is not a list of at most %d hosts: write one such as node[01-03,7],login", list, maxHosts)
	for _, pattern := range SplitList(strings.Join(strings.Fields(list), ",")) {
		names := []string{""}
		for pattern != "" {
			prefix, rest, hasRanges := strings.Cut(pattern, "[")
			numbers := []string{""}
			if pattern = ""; hasRanges {
				ranges, after, closed := strings.Cut(rest, "]")
				if numbers, pattern = expandNumbers(ranges), after; !closed {
					return nil, invalid
				}
			}
			if len(numbers) == 0 || strings.Contains(prefix, "]") || len(hosts)+len(names)*len(numbers) > maxHosts {
				return nil, invalid
			}
			var longer []string
			for _, name := range names {
				for _, number := range numbers {
					longer = append(longer, name+prefix+number)
				}
			}
			names = longer
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// expandNumbers expands ranges such as 01-03,7, and keeps their leading zeros. It returns nil if they are invalid.
func expandNumbers(ranges string) (numbers []string) {
	for part := range strings.SplitSeq(ranges, ",") {
		low, high, isRange := strings.Cut(part, "-")
		if !isRange {
			high = low
		}
		first, firstErr := strconv.ParseUint(low, 10, 32)
		last, lastErr := strconv.ParseUint(high, 10, 32)
		if firstErr != nil || lastErr != nil || last < first || uint64(len(numbers))+last-first >= maxHosts {
			return nil
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(low), n))
		}
	}
	return numbers
}

func splitHost(host string) (prefix, digits string) {
	prefix = strings.TrimRight(host, "0123456789")
	return prefix, host[len(prefix):]
}

// CompareHosts orders names so that node9 comes before node10.
func CompareHosts(a, b string) int {
	prefixA, digitsA := splitHost(a)
	prefixB, digitsB := splitHost(b)
	return cmp.Or(cmp.Compare(prefixA, prefixB), cmp.Compare(len(digitsA), len(digitsB)), cmp.Compare(digitsA, digitsB))
}

// CompressHosts is the inverse of ExpandHosts. It keeps the order.
func CompressHosts(hosts []string) string {
	var groups []string
	for len(hosts) > 0 {
		prefix, _ := splitHost(hosts[0])
		n := slices.IndexFunc(hosts, func(host string) bool {
			p, digits := splitHost(host)
			return p != prefix || digits == "" || len(digits) > 9
		})
		if n < 0 {
			n = len(hosts)
		}
		if n <= 1 {
			groups, hosts = append(groups, hosts[0]), hosts[1:]
			continue
		}
		var ranges []string
		for i := 0; i < n; {
			low, length := hosts[i][len(prefix):], 1
			first, _ := strconv.Atoi(low)
			for i+length < n && hosts[i+length] == fmt.Sprintf("%s%0*d", prefix, len(low), first+length) {
				length++
			}
			if i += length; length > 1 {
				low += "-" + hosts[i-1][len(prefix):]
			}
			ranges = append(ranges, low)
		}
		groups, hosts = append(groups, prefix+"["+strings.Join(ranges, ",")+"]"), hosts[n:]
	}
	return strings.Join(groups, ",")
}
