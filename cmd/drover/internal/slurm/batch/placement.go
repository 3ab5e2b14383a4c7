package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
)

// PartitionsIn returns the partitions that some labels name, or else the default one.
func PartitionsIn(labels []string) (names []string) {
	for _, label := range labels {
		if name, ok := strings.CutPrefix(label, "partition="); ok {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return []string{model.DefaultPartition}
	}
	return names
}

// partitions returns a cluster's partitions in order. The default one is always among them, so that it does not
// depend on which trackers are up.
func partitions(trackers []*model.Tracker) []string {
	names := []string{model.DefaultPartition}
	for _, t := range trackers {
		names = append(names, PartitionsIn(t.Labels)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// HasTrackers reports whether any of the trackers is in a partition.
func HasTrackers(partition string, trackers []*model.Tracker) bool {
	return slices.ContainsFunc(trackers, func(t *model.Tracker) bool { return slices.Contains(PartitionsIn(t.Labels), partition) })
}

// Feature returns the name by which --constraint knows a label: ssd for disk=ssd, and also for ssd=true. A partition
// is no feature, and gives "".
func Feature(label string) string {
	switch key, value, _ := strings.Cut(label, "="); {
	case key == "partition":
		return ""
	case value == "" || value == "true" || value == "yes":
		return key
	default:
		return value
	}
}

// labelFor returns the label that stands for a feature, which may also be written as a label.
func labelFor(feature string, trackers []*model.Tracker) (string, error) {
	if strings.Contains(feature, "=") {
		return feature, nil
	}
	var labels []string
	for _, t := range trackers {
		for _, label := range t.Labels {
			if Feature(label) == feature && !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
		}
	}
	switch len(labels) {
	case 0:
		return "", fmt.Errorf("no tracker has a label for %.60q; `sinfo -o '%%N %%f'` lists the features", feature)
	case 1:
		return labels[0], nil
	default:
		return "", fmt.Errorf("%q may mean %s; give one of those to --constraint", feature, strings.Join(labels, " or "))
	}
}

// place sets the labels that the job requires and avoids, and returns its partition: the first of those that it
// names in which it fits.
func (r *Request) place(trackers []*model.Tracker) (partition string, _ error) {
	if err := cmp.Or(r.requireFeatures(trackers), r.chooseHosts()); err != nil {
		return "", err
	}
	known := partitions(trackers)
	wanted := syntax.SplitList(r.settings.Get("partition"))
	if len(wanted) == 0 {
		wanted = []string{model.DefaultPartition}
	}
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return "", fmt.Errorf("Invalid partition name specified: no tracker is in %.60q; give one of %s", name, strings.Join(known, ", "))
		}
	}
	need, others := r.spec.Controls.Need(), r.spec.Require
	for _, name := range wanted {
		r.spec.Require = slices.Concat(others, []string{"partition=" + name})
		// While the default partition's trackers have yet to register, or are restarting, its jobs wait.
		if len(wanted) == 1 && !HasTrackers(name, trackers) || slices.ContainsFunc(trackers, func(t *model.Tracker) bool { return t.SuitsJob(need, r.spec) }) {
			return name, nil
		}
	}
	asked := append([]string{fmt.Sprintf("CPUs: %d, memory: %s, GPUs: %d", r.resources.cpus, syntax.Memory(r.resources.memory), r.resources.GPUs)}, others...)
	for _, label := range r.spec.Avoid {
		asked = append(asked, "not "+label)
	}
	return "", fmt.Errorf("Requested node configuration is not available: a job runs on one node, and none in %s has all that it asks for (%s); `sinfo -N -o '%%N %%P %%c %%m %%G %%f'` shows what they have",
		strings.Join(wanted, " or "), strings.Join(asked, ", "))
}

func (r *Request) requireFeatures(trackers []*model.Tracker) error {
	constraint := r.settings.Get("constraint")
	if strings.ContainsAny(constraint, "|[]()*") {
		return fmt.Errorf("--constraint=%.100s is not supported: give features that must all be there, joined by &", constraint)
	}
	for _, feature := range strings.FieldsFunc(constraint, func(c rune) bool { return c == '&' || c == ',' }) {
		label, err := labelFor(feature, trackers)
		if err != nil {
			return fmt.Errorf("Invalid feature specification: %w", err)
		}
		r.spec.Require = append(r.spec.Require, label)
	}
	if r.resources.gpuType != "" {
		label, err := labelFor(r.resources.gpuType, trackers)
		if err != nil {
			return fmt.Errorf("Requested node configuration is not available: the type of GPU: %w", err)
		}
		r.spec.Require = append(r.spec.Require, label)
	}
	return nil
}

func (r *Request) chooseHosts() error {
	if strings.Contains(r.settings.Get("nodelist")+r.settings.Get("exclude"), "/") {
		return errors.New("a file of hosts is not supported: give --nodelist and --exclude the names themselves")
	}
	required, err := syntax.ExpandHosts(r.settings.Get("nodelist"))
	switch {
	case err != nil:
		return fmt.Errorf("--nodelist: %w", err)
	case len(slices.Compact(required)) > 1:
		return fmt.Errorf("--nodelist=%.100s asks for several nodes, which is not supported: name one, or --exclude the others", r.settings.Get("nodelist"))
	case len(required) > 0:
		r.spec.Require = append(r.spec.Require, "host="+required[0])
	}
	excluded, err := syntax.ExpandHosts(r.settings.Get("exclude"))
	if err != nil {
		return fmt.Errorf("--exclude: %w", err)
	}
	for _, host := range excluded {
		r.spec.Avoid = append(r.spec.Avoid, "host="+host)
	}
	return nil
}
