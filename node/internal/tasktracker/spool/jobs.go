package spool

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

const (
	noteFile = "/note"
	// folderCost is charged for a job's folder, its note and its record in memory. So the budget bounds
	// the number of jobs too.
	folderCost = 4 * blockSize
)

// A job is what the spool knows of one job's folder.
type job struct {
	id   model.JobID
	load sync.Once
	// files is held for reading to write the job's files, and for writing to count or delete them.
	files sync.RWMutex

	// Spool.mu guards the rest.
	note      *model.JobNote // replaced, never changed
	hasFolder bool
	bytes     [Streams]int64
	origins   map[string]int64
	// pins counts the reasons why each attempt's files must stay for now. kept does so for this record.
	pins map[model.AttemptID]int
	kept int
	// cleared says that the last search for each kind of spare file left none.
	cleared [spareKinds]bool
	// unused means that nothing has touched the record since the last sweep.
	unused    bool
	evictions int
	overShare bool // as of the last eviction
}

func (j *job) size() int64 {
	if !j.hasFolder {
		return 0
	}
	return folderCost + j.bytes[0] + j.bytes[1] + j.bytes[2]
}

// ended reports whether nobody is working on the job, or following its output.
func (j *job) ended() bool { return j.note.EndedMs != 0 && !j.note.Followed }

// job returns a job's record, which it makes if need be. That lasts at least until the second Sweep from now.
func (s *Spool) job(id model.JobID) *job {
	s.mu.Lock()
	j := s.jobs[id]
	if j == nil {
		j = &job{id: id, note: &model.JobNote{Job: uint64(id)}}
		s.jobs[id] = j
	}
	j.unused = false
	s.mu.Unlock()
	j.load.Do(func() { s.loadJob(j) })
	return j
}

func (s *Spool) loadJob(j *job) {
	folder := s.folderName(j.id, Own)
	info, err := s.root.Lstat(folder)
	if err != nil {
		return
	}
	note := new(model.JobNote)
	if data, err := s.root.ReadFile(folder + noteFile); err != nil || proto.Unmarshal(data, note) != nil || note.Job == 0 {
		note = &model.JobNote{Job: uint64(j.id), EndedMs: info.ModTime().UnixMilli()}
	}
	s.mu.Lock()
	s.setNote(j, note)
	s.mu.Unlock()
	s.count(j)
}

// count reads what a job's folder holds. An admin may have deleted some of it.
func (s *Spool) count(j *job) {
	j.files.Lock()
	defer j.files.Unlock()
	_, err := s.root.Lstat(s.folderName(j.id, Own))
	var bytes [Streams]int64
	origins := map[string]int64{}
	for f := range s.files(j.id, nil) {
		bytes[f.Stream] += blocks(f.size)
		origins[f.Origin] += blocks(f.size)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(j, func() { j.hasFolder, j.bytes, j.origins = err == nil, bytes, origins })
}

// change keeps the spool's totals in step with an edit of a job. The caller holds s.mu.
func (s *Spool) change(j *job, edit func()) {
	add := func(sign int64) {
		s.total += sign * j.size()
		for origin, bytes := range j.origins {
			if j.note.OutputDir == "" {
				addTo(s.volumes, origin, sign*bytes)
			}
		}
	}
	add(-1)
	edit()
	add(+1)
}

func addTo[K comparable, N int | int64](counts map[K]N, key K, n N) {
	if counts[key] += n; counts[key] == 0 {
		delete(counts, key)
	}
}

// charge counts bytes that have been written, or deleted.
func (s *Spool) charge(j *job, k Key, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.origins == nil {
		j.origins = map[string]int64{}
	}
	s.total, j.bytes[k.Stream] = s.total+bytes, j.bytes[k.Stream]+bytes
	if addTo(j.origins, k.Origin, bytes); j.note.OutputDir == "" {
		addTo(s.volumes, k.Origin, bytes)
	}
}

// makeFolder makes the folder for an origin's files. The caller holds j.files.
func (s *Spool) makeFolder(j *job, origin string) error {
	if err := s.root.MkdirAll(s.folderName(j.id, origin), 0o700); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.change(j, func() { j.hasFolder = true })
	return s.saveNote(j)
}

// saveNote writes the lasting part of a job's note. The caller holds s.mu.
func (s *Spool) saveNote(j *job) error {
	data, err := proto.Marshal(lasting(j.note))
	return cmp.Or(err, s.root.WriteFile(s.folderName(j.id, Own)+noteFile, data, 0o600))
}

func lasting(n *model.JobNote) *model.JobNote {
	return &model.JobNote{Job: n.Job, User: n.User, OutputDir: n.OutputDir, Publishes: n.Publishes, EndedMs: n.EndedMs}
}

// setNote replaces a job's note. The caller holds s.mu.
func (s *Spool) setNote(j *job, note *model.JobNote) {
	before := j.note
	s.change(j, func() { j.note = note })
	if s.open[j.id] = true; j.ended() {
		delete(s.open, j.id)
	}
	if note.Delivered != before.Delivered || note.Followed != before.Followed {
		j.cleared = [spareKinds]bool{}
	}
	if j.hasFolder && !proto.Equal(lasting(before), lasting(note)) {
		s.usage.Err = cmp.Or(s.usage.Err, ignoreMissing(s.saveNote(j)))
	}
}

// Learn takes news of a job, from the leader or else from another tracker. A tracker's may be out of date,
// and so counts only where there is no other.
func (s *Spool) Learn(news *model.JobNote, fromLeader bool) {
	j := s.job(model.JobID(news.Job))
	s.mu.Lock()
	defer s.mu.Unlock()
	old := j.note
	note := &model.JobNote{
		Job: old.Job, User: cmp.Or(old.User, news.User), OutputDir: cmp.Or(old.OutputDir, news.OutputDir), Publishes: old.Publishes || news.Publishes,
		EndedMs: max(old.EndedMs, news.EndedMs), Followed: news.Followed, Delivered: max(old.Delivered, news.Delivered), InheritedBy: news.InheritedBy,
	}
	if fromLeader && news.EndedMs == 0 { // a restore may have undone its end
		note.EndedMs = 0
	} else if !fromLeader && old.User != "" {
		note.Followed, note.InheritedBy = old.Followed, old.InheritedBy
	}
	s.setNote(j, note)
}

// Note returns what is known of a job. It must not be changed. Its User is empty until Learn has told.
func (s *Spool) Note(id model.JobID) *model.JobNote {
	j := s.job(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	return j.note
}

// OpenJobs returns up to limit of the jobs whose notes may yet change.
func (s *Spool) OpenJobs(limit int) (ids []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.open { // in a random order, so that each has its turn
		if ids = append(ids, uint64(id)); len(ids) == limit {
			break
		}
	}
	return ids
}

// Keep says that the tracker works on a job. Each call is undone by one of Release.
func (s *Spool) Keep(id model.JobID) {
	j := s.job(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	note := proto.CloneOf(j.note)
	j.kept, note.EndedMs = j.kept+1, 0
	s.setNote(j, note)
}

// Release says when a job ended, or with the zero time that it goes on without this tracker.
func (s *Spool) Release(id model.JobID, ended time.Time) {
	j := s.job(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.kept--; !ended.IsZero() && j.note.EndedMs == 0 {
		note := proto.CloneOf(j.note)
		note.EndedMs = ended.UnixMilli()
		s.setNote(j, note)
	}
}

// Pin keeps an attempt's files from being deleted, until unpin is called.
func (s *Spool) Pin(id model.AttemptID) (unpin func()) {
	j := s.job(id.Task.Job)
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.pins == nil {
		j.pins = map[model.AttemptID]int{}
	}
	j.pins[id]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		addTo(j.pins, id, -1)
		j.cleared = [spareKinds]bool{}
	}
}

// jobsWhere returns the jobs that pass a test, those that ended first before those that go on. The test
// runs under s.mu.
func (s *Spool) jobsWhere(test func(*job) bool) []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	var jobs []*job
	for j := range maps.Values(s.jobs) {
		if test(j) {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int {
		return cmp.Or(cmp.Compare(uint64(a.note.EndedMs-1), uint64(b.note.EndedMs-1)), cmp.Compare(a.id, b.id)) // 0 wraps around
	})
	return jobs
}
