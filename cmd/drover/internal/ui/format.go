package ui

import (
	"fmt"
	"html/template"
	"maps"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// formats are the functions that templates may call.
var formats = template.FuncMap{
	"ago":           ago,
	"attemptCause":  present.AttemptCause,
	"attemptCPU":    present.AttemptCPU,
	"attemptMemory": present.AttemptMemory,
	"jobTasks":      present.JobTasks,
	"schedule":      present.Schedule,
	"taskCause":     present.TaskCause,
	"taskState":     stateOf,
	"attemptTime":   present.AttemptTime,
	"attemptsMade":  present.AttemptsMade,
	"clip":          clip,
	"clock":         clock,
	"count":         count,
	"duration":      present.Duration,
	"elapsed":       present.Elapsed,
	"gauge":         gauge,
	"hours":         present.Hours,
	"lower":         present.Lower,
	"runningTasks":  present.RunningTasks,
	"runsAs":        present.RunsAs,
	"userState":     present.UserState,
	"isOlder":       isOlder,
	"outcome":       outcomeOf,
	"plural":        func(n any, noun string) string { return present.Plural(toInt64(n), noun) },
	"progress":      progressOf,
	"scheduleState": present.ScheduleState,
	"scheduleURL":   scheduleURL,
	"taskItem":      present.TaskItem,
	"taskTrackers":  present.TaskTrackers,
	"taskURL":       taskURL,
	"tick":          present.Tick,
	"trackerURL":    trackerURL,
	"leftovers":     present.Leftovers,
	"briefCause":    present.BriefCause,
	"endingsCover":  endingsCover,
	"endings":       present.Endings,
	"otherEndings":  present.OtherEndings,
	"failedTasks":   present.FailedTasks,
	"missingTasks":  present.MissingTasks,
	"jobNumber":     jobNumber,
	"usedSlots":     present.UsedSlots,
}

// escapeInvisible shows control characters and invalid UTF-8 as escapes, but for line feeds and tabs.
func escapeInvisible(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for {
		end := strings.IndexAny(text, "\n\t")
		if end < 0 {
			out.WriteString(screen.Escape(text))
			return out.String()
		}
		out.WriteString(screen.Escape(text[:end]))
		out.WriteByte(text[end])
		text = text[end+1:]
	}
}

// clip returns a string or bytes as one escaped line of at most so many characters.
func clip(most int, text any) string {
	return present.Shorten(screen.Escape(fmt.Sprintf("%s", text)), most)
}

// toInt64 converts a number of any type, as templates pass them.
func toInt64(n any) int64 { return reflect.ValueOf(n).Convert(reflect.TypeFor[int64]()).Int() }

func count(n any) string { return humanize.Comma(toInt64(n)) }

// clock gives a local time, with its date unless that is today's.
func clock(unixMs int64) string {
	switch t := time.UnixMilli(unixMs); {
	case unixMs == 0:
		return ""
	case t.Format(time.DateOnly) == time.Now().Format(time.DateOnly):
		return t.Format(time.TimeOnly)
	default:
		return t.Format("2006-01-02 15:04")
	}
}

// ago is in whole seconds, so that a column of them does not flicker.
func ago(ms int64) string {
	if ms < 1000 {
		return "just now"
	}
	return present.Duration(time.Duration(ms/1000)*time.Second) + " ago"
}

func jobNumber(job *api.Job) uint64 {
	id, _ := model.ParseJobID(job.Id) // it is the cluster's own
	return id.Number()
}

func jobURL(job string) string { return "/jobs/" + url.PathEscape(job) }

func taskURL(job, task string) string { return jobURL(job) + "/tasks/" + url.PathEscape(task) }

func trackerURL(name string) string { return "/trackers/" + url.PathEscape(name) }

// withQuery leaves out the parameters that are empty.
func withQuery(path string, query url.Values) string {
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// A tab is one of a row of links, of which one leads to the present page.
type tab struct {
	Label, URL string
	Current    bool
}
