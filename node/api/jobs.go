package api

import "strings"

// minIDPart keeps a search for "2" or "job" from finding every job by its id.
const minIDPart = 4

// SearchFinds reports whether the search of a ListJobsRequest finds the job with an id and a name.
func SearchFinds(search, id, name string) bool {
	search = strings.ToLower(search)
	return strings.Contains(strings.ToLower(name), search) || len(search) >= minIDPart && strings.Contains(id, search)
}
