// Package validate checks a job's spec and chunks against Drover's limits. A jobtracker trusts
// nothing that it is sent, and checks it all. A client does too, to fail before it uploads anything.
//
// Errors are worded for the user who submitted the job.
package validate

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/command"
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// maxPathBytes is the longest path that Linux takes, less the closing NUL.
const maxPathBytes = 4<<10 - 1

// errUnknownSettings refuses a spec from a newer client. That is better than running the job
// without a setting that it asks for.
var errUnknownSettings = errors.New("the job has settings that this version of Drover does not know: leave them out, or upgrade the cluster")

// ErrFilesTooLarge refuses shipped files past model.MaxFilesBytes.
var ErrFilesTooLarge = fmt.Errorf("the job's files pass the limit of %s: ship fewer, and keep large ones where the trackers can read them", humanize.IBytes(model.MaxFilesBytes))

// Spec reports the first reason why a spec cannot be accepted. Whether the
// chunks that it names exist, and match their references, is the caller's to
// check.
func Spec(spec *model.JobSpec) error {
	if n := proto.Size(spec); n > model.MaxSpecBytes {
		return fmt.Errorf("the job's command, environment and array take %s, past the limit of %s: ship large text with --file", humanize.IBytes(uint64(n)), humanize.IBytes(model.MaxSpecBytes))
	}
	if err := checkWork(spec); err != nil {
		return err
	}
	return cmp.Or(
		checkName(spec.Name),
		checkEnv(spec.Env, "environment variable"),
		checkEnv(spec.EnvTemplates, "environment variable with placeholders"),
		checkEnv(spec.Secrets, "secret"),
		checkCwd(spec),
		checkPolicy(spec),
		checkTasks(spec),
		checkFiles(spec.Files),
		checkAttachments(spec),
		checkPlacement(spec),
	)
}

func checkWork(spec *model.JobSpec) error {
	if spec.GetMapReduce() != nil {
		return checkMapReduce(spec)
	}
	if _, err := command.Compile(spec); err != nil || spec.Output == nil {
		return err
	}
	return outdir.Validate(spec.Output)
}

// Chunk reports the first reason why a chunk cannot be accepted.
func Chunk(c *model.Chunk) error {
	switch {
	case len(c.GetData()) == 0:
		return errors.New("a chunk is empty")
	case proto.Size(c) > model.MaxChunkBytes:
		return fmt.Errorf("a chunk is larger than the limit of %s: cut it smaller", humanize.IBytes(model.MaxChunkBytes))
	case len(c.ItemEnds) == 0:
		return nil
	}
	if err := c.Validate(); err != nil {
		return err
	}
	if int(c.ItemEnds[len(c.ItemEnds)-1]) != len(c.Data) {
		return errors.New("a chunk has data after its last item")
	}
	for i := range uint32(len(c.ItemEnds)) {
		if len(c.Item(i)) > model.MaxItemBytes {
			return fmt.Errorf("an item is longer than the limit of %s: put large data in files, and list their names", humanize.IBytes(model.MaxItemBytes))
		}
	}
	return nil
}

func checkName(name string) error {
	switch {
	case len(name) > model.MaxNameBytes:
		return fmt.Errorf("the job's name is longer than the limit of %d bytes: shorten it", model.MaxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the job's name %q has control characters or is not UTF-8: use one line of plain text", name)
	}
	return nil
}

// checkEnv never quotes a value, which may be a secret.
func checkEnv(env [][]byte, what string) error {
	for i, pair := range env {
		key, _, ok := bytes.Cut(pair, []byte("="))
		if !ok || len(key) == 0 {
			return fmt.Errorf("%s %d of the job lacks a name or an equals sign: write KEY=VALUE", what, i+1)
		}
		if err := command.CheckArg(pair); err != nil {
			return fmt.Errorf("%s %.60q %w", what, key, err)
		}
	}
	return nil
}

func checkCwd(spec *model.JobSpec) error {
	cwd := string(spec.Cwd)
	switch {
	case cwd == "":
		return nil
	case len(spec.Files)+len(spec.Attachments) > 0:
		return errors.New("shipped files go into a scratch working directory: give --file or --cwd, not both")
	case len(cwd) > maxPathBytes:
		return fmt.Errorf("the working directory's path is longer than the limit of %d bytes: use a shorter one", maxPathBytes)
	case strings.Contains(cwd, "\x00"):
		return fmt.Errorf("the working directory %q has a NUL byte: remove it", cwd)
	case !path.IsAbs(cwd):
		return fmt.Errorf("the working directory %q is relative: give an absolute path", cwd)
	}
	return nil
}

func checkPolicy(spec *model.JobSpec) error {
	switch {
	case spec.Retries > model.MaxRetries:
		return fmt.Errorf("%d retries are past the limit of %d: ask for fewer", spec.Retries, model.MaxRetries)
	case model.JobSpec_OnLost_name[int32(spec.OnLost)] == "":
		return fmt.Errorf("the on-lost policy %d is unknown: use rerun or fail", spec.OnLost)
	case len(spec.ProtoReflect().GetUnknown()) > 0:
		return errUnknownSettings
	}
	return nil
}

func checkTasks(spec *model.JobSpec) error {
	if len(spec.Ranges) > 0 && len(spec.Items) > 0 {
		return errors.New("the job has both an array and items: give --array or --each-line, not both")
	} else if len(spec.Columns) > 0 && (len(spec.Items) == 0 || spec.MapReduce != nil) {
		return errors.New("the job has columns, but no rows: leave them out")
	}
	total, err := totalSize(spec.Items, true)
	switch {
	case err != nil:
		return fmt.Errorf("the job's items: %w", err)
	case total > model.MaxItemsBytes:
		return fmt.Errorf("the job is past the limit of %s of items: split it into several jobs", humanize.IBytes(model.MaxItemsBytes))
	case len(spec.Items) > 0 && spec.TaskCount() > model.MaxTasks:
		return fmt.Errorf("the job is past the limit of %s tasks: split it into several jobs", humanize.Comma(model.MaxTasks))
	}
	return Ranges(spec.Ranges)
}

func checkFiles(refs []*model.ChunkRef) error {
	total, err := totalSize(refs, false)
	switch {
	case err != nil:
		return fmt.Errorf("the job's files: %w", err)
	case total > model.MaxFilesBytes:
		return ErrFilesTooLarge
	}
	return nil
}

// totalSize adds up references, each of which must be able to name a valid
// chunk, with items or without.
func totalSize(refs []*model.ChunkRef, withItems bool) (uint64, error) {
	var total uint64
	for i, ref := range refs {
		switch {
		case len(ref.GetDigest()) != sha256.Size:
			return 0, fmt.Errorf("chunk %d is not named by a SHA-256 digest", i+1)
		case ref.Size == 0 || uint64(ref.Size)+uint64(ref.Items) > model.MaxChunkBytes:
			return 0, fmt.Errorf("chunk %d is empty, or larger than the limit of %s", i+1, humanize.IBytes(model.MaxChunkBytes))
		case (ref.Items > 0) != withItems:
			return 0, fmt.Errorf("chunk %d cannot hold %d items", i+1, ref.Items)
		}
		total += uint64(ref.Size)
	}
	return total, nil
}

func checkAttachments(spec *model.JobSpec) error {
	names := make(map[string]bool)
	for _, a := range spec.Attachments {
		switch err := attach.Validate(a); {
		case err != nil:
			return err
		case names[string(a.Name)]:
			return fmt.Errorf("two attachments are named %q: rename one", a.Name)
		case a.GetShipped() != nil && len(spec.Files) == 0:
			return fmt.Errorf("the attachment %q is among the shipped files, and the job ships none: ship it, or give its URL", a.Name)
		}
		names[string(a.Name)] = true
	}
	return nil
}
