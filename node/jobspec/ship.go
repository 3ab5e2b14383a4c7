package jobspec

import (
	"archive/tar"
	"cmp"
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

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/validate"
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
// Local files are copied into the job, in chunks that depend only on names, contents and the
// owner's executable bit. A path that is a symbolic link is followed. A link inside a folder
// stays a link, and must not point out of that folder.
//
// A file in HDFS or S3 must exist, and each tracker fetches it. Trackers also fetch a local
// file that is given as a file: URL, if it does not fit within the job's size limit.
func (j *Job) Ship(ctx context.Context, files []File) error {
	byName := make(map[string]foundFile)
	for _, file := range files {
		f, err := findFile(ctx, file)
		if err != nil {
			return err
		}
		other, taken := byName[f.name]
		if taken && !f.same(other) {
			return fmt.Errorf("%q and %q would both be shipped as %q: rename one, or ship a folder that holds both", other.path, f.path, f.name)
		}
		if !taken || f.url == "" {
			byName[f.name] = f
		}
	}
	// Pack bare paths first. If room runs out, trackers can still fetch the files that have a
	// URL.
	var bare, withURL []foundFile
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if f := byName[name]; f.url == "" {
			bare = append(bare, f)
		} else {
			withURL = append(withURL, f)
		}
	}

	var packed fileChunks
	var attachments []*model.Attachment
	for i, f := range slices.Concat(bare, withURL) {
		attachment, err := f.pack(&packed, fmt.Sprint(archivePrefix, i))
		if err != nil {
			return err
		}
		if attachment != nil {
			attachments = append(attachments, attachment)
		}
	}
	j.Spec.Attachments, j.Spec.Files = attachments, nil
	j.Chunks = slices.DeleteFunc(j.Chunks, func(c *model.Chunk) bool { return !holdsItems(c) })
	if packed.bytes > 0 {
		j.Spec.Files = j.replaceChunks(packed.finish())
	}
	return nil
}

// A foundFile is a File that has been located, and is known to exist.
type foundFile struct {
	source         // with no info, unless it is on this machine
	url     string // "" for a bare path
	name    string
	packing model.Attachment_Packing
}

func findFile(ctx context.Context, file File) (f foundFile, err error) {
	f.path, f.executable = file.Path, file.Executable
	isLocal := true
	if storage.IsURL(file.Path) {
		if f.url, err = storage.Resolve(file.Path, ""); err != nil {
			return f, err
		}
		if u, _ := url.Parse(f.url); u.Scheme == "file" {
			f.path = u.Path
		} else {
			isLocal = false
		}
	}
	find := f.findRemote
	if isLocal {
		find = f.findLocal
	}
	base, isDir, err := find(ctx)
	if err != nil {
		return f, cannotShip(file.Path, err)
	}

	f.name = cmp.Or(file.Name, base)
	if file.Unpack {
		f.packing = packingOf(base)
	}
	switch {
	case base == "/":
		err = errors.New("it is the root folder: name the files that the job needs")
	case file.Unpack && (isDir || f.packing == model.Attachment_PLAIN):
		err = errors.New("it is not an archive that Drover unpacks: give a .zip, .jar, .tar, .tgz or .tar.gz, or ship it as it is")
	case strings.HasPrefix(f.name, archivePrefix):
		err = fmt.Errorf("names that begin with %s are reserved: give it another", archivePrefix)
	default:
		err = attach.CheckName(f.name)
	}
	if err != nil {
		return f, cannotShip(file.Path, err)
	}
	return f, nil
}

func (f *foundFile) findLocal(context.Context) (base string, isDir bool, err error) {
	if f.info, err = os.Stat(f.path); err != nil {
		return "", false, err
	}
	absolute, err := filepath.Abs(f.path) // so that "." has a name
	return filepath.Base(absolute), f.info.IsDir(), err
}

func (f *foundFile) findRemote(ctx context.Context) (base string, isDir bool, err error) {
	folder, err := storage.Open(f.url)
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

func (f *foundFile) same(other foundFile) bool {
	return f.packing == other.packing && (os.SameFile(f.info, other.info) || f.url != "" && f.url == other.url)
}

// pack copies the file into the job, if it is local and fits. It returns the attachment that
// tells trackers to fetch or unpack it, or nil if they need do neither.
func (f *foundFile) pack(packed *fileChunks, archiveName string) (*model.Attachment, error) {
	attachment := &model.Attachment{Name: []byte(f.name), Packing: f.packing, Source: &model.Attachment_Url{Url: f.url}}
	if f.info == nil {
		return attachment, nil
	}
	name := f.name
	if f.packing != model.Attachment_PLAIN {
		name = archiveName
	}
	switch err := packed.add(name, f.source); {
	case errors.Is(err, validate.ErrFilesTooLarge) && f.url != "":
		return attachment, nil
	case err != nil, f.packing == model.Attachment_PLAIN:
		return nil, err
	}
	attachment.Source = &model.Attachment_Shipped{Shipped: []byte(name)}
	return attachment, nil
}

// ShipPrograms gives the job executable files with the given names and contents, in place of any files that it had.
func (j *Job) ShipPrograms(programs map[string][]byte) error {
	var packed fileChunks
	archive := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		if err := attach.CheckName(name); err != nil {
			return cannotShip(name, err)
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(programs[name])), Format: tar.FormatGNU}); err != nil {
			return cannotShip(name, err)
		}
		if _, err := archive.Write(programs[name]); err != nil {
			return cannotShip(name, err)
		}
	}
	if err := archive.Flush(); err != nil {
		return err
	}
	j.Spec.Attachments, j.Spec.Files = nil, j.replaceChunks(packed.finish())
	return nil
}
