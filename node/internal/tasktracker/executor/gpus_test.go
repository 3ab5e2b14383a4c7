package executor

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestConfineGPUs(t *testing.T) {
	driver := fstest.MapFS{}
	for place, minor := range []int{2, 0, 1} { // minor numbers need not follow the PCI addresses
		text := fmt.Sprintf("Model: \t\t A100\nGPU UUID: \t GPU-%c0ffee-1\nDevice Minor: \t %d\n", 'a'+place, minor)
		driver[fmt.Sprintf("0000:0%d:00.0/information", place)] = &fstest.MapFile{Data: []byte(text)}
	}
	for gpus, want := range map[string]string{
		"":                   "devices [], known as []",
		"1":                  "devices [0], known as [0]",
		"2 0":                "devices [2 1], known as [1 0]",
		"GPU-b0ffee-1 GPU-c": "devices [0 1], known as [GPU-b0ffee-1 GPU-c]",
		"0 3":                "unconfined",
		"MIG-a0ffee":         "unconfined",
	} {
		got := "unconfined"
		if minors, ids, ok := confineGPUs(driver, strings.Fields(gpus)); ok {
			got = fmt.Sprintf("devices %v, known as %v", minors, ids)
		}
		if got != want {
			t.Errorf("GPUs %q: %s, want %s", gpus, got, want)
		}
	}
}
