package model

import (
	"fmt"
	"strings"
	"unicode"
)

// Hosts is a set of host names and IP addresses.
type Hosts map[string]bool

// parseHosts takes a list as people type or paste one.
func parseHosts(text string) (Hosts, error) {
	hosts := Hosts{}
	for host := range strings.FieldsFuncSeq(text, isListSeparator) {
		name := host
		if strings.Count(host, ":") > 1 { // IPv6
			name = "0" + strings.ReplaceAll(host, ":", "")
		}
		if err := CheckName("host", name); err != nil {
			return nil, err
		}
		hosts[CanonicalHost(host)] = true
	}
	return hosts, nil
}

func isListSeparator(r rune) bool { return r == ',' || r == ';' || r == '\ufeff' || unicode.IsSpace(r) }

// CanonicalHost returns the one spelling of a host's name.
func CanonicalHost(host string) string {
	return strings.ToLower(strings.TrimRight(strings.Trim(host, "[]"), "."))
}

// Has reports whether a tracker's host is in the set, by its name or its address.
func (h Hosts) Has(t *Tracker) bool {
	return len(h) > 0 && (h[CanonicalHost(t.Host)] || h[CanonicalHost(t.Address[:max(0, strings.LastIndex(t.Address, ":"))])])
}

// Bars returns why hosts.include or hosts.exclude keeps a tracker out of the cluster, or "" if they do
// not.
func (s *Settings) Bars(t *Tracker) string {
	switch {
	case s.ExcludedHosts.Has(t):
		return fmt.Sprintf("its host %s is in hosts.exclude", t.Host)
	case len(s.IncludedHosts) > 0 && !s.IncludedHosts.Has(t):
		return fmt.Sprintf("its host %s is not in hosts.include", t.Host)
	default:
		return ""
	}
}
