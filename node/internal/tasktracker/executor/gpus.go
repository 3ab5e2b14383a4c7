package executor

import (
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// nvidiaGPUs is where NVIDIA's driver has a folder for each GPU, named after its PCI address.
const nvidiaGPUs = "/proc/driver/nvidia/gpus"

// confineGPUs returns the minor numbers of some GPUs' devices, and the ids that the GPUs have for a task
// that can open only those devices. An id is a place in the order of PCI addresses, or the start of a UUID.
// CUDA counts only the GPUs that it can open, so a task that is given GPUs 1 and 3 knows them as 0 and 1.
//
// ok is false if the driver does not list them all, as with a MIG instance or before the driver is loaded.
func confineGPUs(driver fs.FS, gpus []string) (minors []uint32, ids []string, ok bool) {
	if len(gpus) == 0 {
		return nil, nil, true
	}
	field := regexp.MustCompile(`(?m)^(GPU UUID|Device Minor):\s*(\S+)`)
	ids = slices.Clone(gpus)
	files, _ := fs.Glob(driver, "*/information") // in order
	for place, name := range files {
		text, _ := fs.ReadFile(driver, name) // then it has no minor number
		facts := map[string]string{}
		for _, match := range field.FindAllStringSubmatch(string(text), -1) {
			facts[match[1]] = match[2]
		}
		minor, err := strconv.ParseUint(facts["Device Minor"], 10, 32)
		i := slices.IndexFunc(gpus, func(id string) bool { return id == strconv.Itoa(place) || strings.HasPrefix(facts["GPU UUID"], id) })
		if i < 0 || err != nil {
			continue
		}
		if gpus[i] == strconv.Itoa(place) {
			ids[i] = strconv.Itoa(len(minors))
		}
		minors = append(minors, uint32(minor))
	}
	return minors, ids, len(minors) == len(gpus)
}
