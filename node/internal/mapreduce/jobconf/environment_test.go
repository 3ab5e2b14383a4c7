package jobconf

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
)

func TestEnvironment(t *testing.T) {
	spec := &model.JobSpec{Name: "census", Items: []*model.ChunkRef{{Items: 3}}, MapReduce: job(
		"my.app-é=two words", "mapreduce.task.io.sort.mb=7", "mapreduce.job.maps=100", "mapreduce.task.partition=forged",
		"mapred.child.env=A=1,2,B=x=y", "mapreduce.reduce.env=A=3", "mapreduce.reduce.env.C=4,D=5",
	)}
	id := model.NewJobID(time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC), 7)
	place := Place{InputFile: "file:/in/a b", Start: 10, Length: 20, WorkOutputDir: "file:/out/_temporary/x", OutputDir: "file:/out"}
	both := []string{
		"my_app__=two words", "io_sort_mb=7", "mapreduce_task_io_sort_mb=7", "mapred_job_name=census",
		"mapred_job_id=job_202612251200_0007", "mapreduce_job_id=job_202612251200_0007", "mapred_map_tasks=3", "mapreduce_job_reduces=2",
		"mapred_work_output_dir=file:/out/_temporary/x", "mapreduce_task_output_dir=file:/out/_temporary/x", "mapred_output_dir=file:/out",
	}
	for _, tc := range []struct {
		index        uint32
		want, absent []string
	}{
		{2, []string{
			"mapred_task_is_map=true", "mapreduce_task_partition=2", "mapred_tip_id=task_202612251200_0007_m_000002", "A=1,2", "B=x=y",
			"map_input_file=file:/in/a b", "mapreduce_map_input_start=10", "map_input_length=20",
		}, []string{"C=", "mapreduce_job_maps=100"}},
		{4, []string{
			"mapreduce_task_ismap=false", "mapred_task_partition=1", "mapreduce_task_id=task_202612251200_0007_r_000001", "A=3", "C=4,D=5",
			"mapred_task_id=attempt_202612251200_0007_r_000001_5", "mapreduce_task_attempt_id=attempt_202612251200_0007_r_000001_5",
		}, []string{"map_input_", "B=", "mapreduce_task_partition=forged"}},
	} {
		got := Environment(spec, model.AttemptID{Task: model.TaskID{Job: id, Index: tc.index}, Number: 5}, place)
		for _, pair := range slices.Concat(both, tc.want) {
			if !slices.Contains(got, pair) {
				t.Errorf("task %d lacks %s in %q", tc.index, pair, got)
			}
		}
		for _, prefix := range tc.absent {
			if slices.ContainsFunc(got, func(pair string) bool { return strings.HasPrefix(pair, prefix) }) {
				t.Errorf("task %d has %s in %q", tc.index, prefix, got)
			}
		}
	}
}

func TestEachSettingHasTwoNamesAtMost(t *testing.T) {
	for old, name := range newNames {
		if oldNames[name] != old || newName(name) != name {
			t.Errorf("%s becomes %s, whose names are %s and %s", old, name, oldNames[name], newName(name))
		}
	}
}
