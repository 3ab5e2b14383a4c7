package jobspec

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/node/internal/validate"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/storage"
)

// A File is a file or a folder that each task finds in its working directory.
type File struct {
	// Path is on this machine, unless it is a URL as [storage.Resolve] takes it.
	Path string
	// Name is what the tasks call it, by default the last element of Path.
	Name string
	// Unpack makes a folder of a zip, jar, tar, tgz or tar.gz.
	Unpack bool
	// Executable lets tasks run the file, or all in the folder, whatever their modes here.
	Executable bool
}

// archivePrefix begins the name under which an archive is shipped, to be unpacked under its own.
const archivePrefix = ".drover-archive-"

// Ship gives the job its files, in place of any that it had.
//
// What is on this machine is frozen into the job, in chunks that depend only on names,
// contents and the owner's executable bit. A path that is a symbolic link is followed. A
// link inside a folder stays a link, and must not point out of that folder.
//
// What is in HDFS or S3 must exist, and each tracker fetches it. So it does with a file:
// URL for which the job has no room left.
func (j *Job) Ship(ctx context.Context, files []File) error {
	byName := make(map[string]shipment)
	for _, file := range files {
		s, err := findFile(ctx, file)
		if err != nil {
			return err
		}
		other, taken := byName[s.name]
		if taken && !s.same(other) {
			return fmt.Errorf("%q and %q would both be shipped as %q: rename one, or ship a folder that holds both", other.path, s.path, s.name)
		}
		if !taken || s.url == "" {
			byName[s.name] = s
		}
	}
	// What cannot be fetched has the first claim to the room.
	var bare, withURL []shipment
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if s := byName[name]; s.url == "" {
			bare = append(bare, s)
		} else {
			withURL = append(withURL, s)
		}
	}

	var frozen fileChunks
	var attachments []*model.Attachment
	for i, s := range slices.Concat(bare, withURL) {
		attachment, err := s.pack(&frozen, fmt.Sprint(archivePrefix, i))
		if err != nil {
			return err
		}
		if attachment != nil {
			attachments = append(attachments, attachment)
		}
	}
	j.Spec.Attachments, j.Spec.Files = attachments, nil
	j.Chunks = slices.DeleteFunc(j.Chunks, func(c *model.Chunk) bool { return !holdsItems(c) })
	if frozen.bytes > 0 {
		j.Spec.Files = j.replaceChunks(frozen.finish())
	}
	return nil
}

// A shipment is a File that has been found.
type shipment struct {
	source         // with no info, unless it is on this machine
	url     string // "" for a bare path
	name    string
	packing model.Attachment_Packing
}

func findFile(ctx context.Context, file File) (s shipment, err error) {
	s.path, s.executable = file.Path, file.Executable
	isLocal := true
	if storage.IsURL(file.Path) {
		if s.url, err = storage.Resolve(file.Path, ""); err != nil {
			return s, err
		}
		if u, _ := url.Parse(s.url); u.Scheme == "file" {
			s.path = u.Path
		} else {
			isLocal = false
		}
	}
	find := s.findRemote
	if isLocal {
		find = s.findLocal
	}
	base, isDir, err := find(ctx)
	if err != nil {
		return s, cannotShip(file.Path, err)
	}

	if s.name = file.Name; s.name == "" {
		s.name = base
	}
	if file.Unpack {
		s.packing = packingOf(base)
	}
	switch {
	case base == "/":
		err = errors.New("it is the root folder: name the files that the job needs")
	case file.Unpack && (isDir || s.packing == model.Attachment_PLAIN):
		err = errors.New("it is not an archive that Drover unpacks: give a .zip, .jar, .tar, .tgz or .tar.gz, or ship it as it is")
	case strings.HasPrefix(s.name, archivePrefix):
		err = fmt.Errorf("names that begin with %s are reserved: give it another", archivePrefix)
	default:
		err = attach.CheckName(s.name)
	}
	if err != nil {
		return s, cannotShip(file.Path, err)
	}
	return s, nil
}

func (s *shipment) findLocal(context.Context) (base string, isDir bool, err error) {
	if s.info, err = os.Stat(s.path); err != nil {
		return "", false, err
	}
	absolute, err := filepath.Abs(s.path) // so that "." has a name
	return filepath.Base(absolute), s.info.IsDir(), err
}

func (s *shipment) findRemote(ctx context.Context) (base string, isDir bool, err error) {
	folder, err := storage.Open(s.url)
	if err != nil {
		return "", false, err
	}
	defer folder.Close()
	entry, err := folder.Stat(ctx, "")
	if errors.Is(err, fs.ErrNotExist) {
		err = fs.ErrNotExist // The rest would repeat the URL.
	}
	return entry.Name, entry.IsDir, err
}

func packingOf(name string) model.Attachment_Packing {
	switch name = strings.ToLower(name); {
	case path.Ext(name) == ".zip", path.Ext(name) == ".jar":
		return model.Attachment_ZIP
	case path.Ext(name) == ".tar":
		return model.Attachment_TAR
	case path.Ext(name) == ".tgz", strings.HasSuffix(name, ".tar.gz"):
		return model.Attachment_TAR_GZIP
	}
	return model.Attachment_PLAIN
}

func (s *shipment) same(other shipment) bool {
	return s.packing == other.packing && (os.SameFile(s.info, other.info) || s.url != "" && s.url == other.url)
}

// pack freezes a shipment if it can, and returns the attachment that it needs, if any.
func (s *shipment) pack(frozen *fileChunks, archiveName string) (*model.Attachment, error) {
	attachment := &model.Attachment{Name: []byte(s.name), Packing: s.packing, Source: &model.Attachment_Url{Url: s.url}}
	if s.info == nil {
		return attachment, nil
	}
	name := s.name
	if s.packing != model.Attachment_PLAIN {
		name = archiveName
	}
	switch err := frozen.add(name, s.source); {
	case errors.Is(err, validate.ErrFilesTooLarge) && s.url != "":
		return attachment, nil
	case err != nil, s.packing == model.Attachment_PLAIN:
		return nil, err
	}
	attachment.Source = &model.Attachment_Shipped{Shipped: []byte(name)}
	return attachment, nil
}
