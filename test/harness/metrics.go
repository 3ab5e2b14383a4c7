package harness

import (
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Metrics holds the value of each series, by its name and labels as they are
// served: `drover_swept{sweeper="RetireJobs"}`.
type Metrics map[string]float64

// Metrics reads those of a running jobtracker, in a cluster with Config.Metrics.
func (n *Node) Metrics() Metrics {
	n.t.Helper()
	client := http.Client{Timeout: Patience}
	response, err := client.Get("http://" + n.MetricsAddr + "/metrics")
	Must(n.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	Must(n.t, err)

	metrics := Metrics{}
	for line := range strings.Lines(string(page)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			metrics[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			Must(n.t, err)
		}
	}
	return metrics
}
