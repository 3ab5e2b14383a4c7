package jobspec_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/storage"
)

// wantShipped takes the frozen files as makeTree does, and the attachments as "name packing source".
func wantShipped(t *testing.T, files []jobspec.File, packed map[string]string, attached ...string) {
	t.Helper()
	job := jobspec.New("true")
	must(t, job.Ship(t.Context(), files))
	checkAccepted(t, job)
	var archive bytes.Buffer
	for _, chunk := range job.Chunks {
		archive.Write(chunk.Data)
	}
	dir := t.TempDir()
	must(t, jobspec.Unpack(&archive, dir))
	var attachments []string
	for _, a := range job.Spec.Attachments {
		attachments = append(attachments, fmt.Sprintf("%s %v %s%s", a.Name, a.Packing, a.GetUrl(), a.GetShipped()))
	}
	if diff := cmp.Diff(packed, readTree(t, dir)) + cmp.Diff(attached, attachments); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestShip(t *testing.T) {
	dir := makeTree(t, map[string]string{"a#1%": "a", "file:x": "x", "d/f": "f", "LIB.Tar.GZ": "packed"})
	t.Chdir(dir)
	wantShipped(t, []jobspec.File{
		{Path: "a#1%"}, {Path: "file://" + dir + "/a#1%"}, {Path: "file:" + dir + "/a#1%", Name: "alias"}, {Path: "file:x"}, {Path: "d", Name: "e"},
		{Path: "LIB.Tar.GZ", Unpack: true},
	}, map[string]string{"a#1%": "a", "alias": "a", "file:x": "x", "e/f": "f", ".drover-archive-0": "packed"}, "LIB.Tar.GZ TAR_GZIP .drover-archive-0")
}

func TestFileURLThatDoesNotFitIsAttached(t *testing.T) {
	dir := makeTree(t, map[string]string{"a": "a", "big/1": "begun", "big/2": "", "big.jar": "", "z": "z"})
	must(t, os.Truncate(dir+"/big/2", model.MaxFilesBytes+1))
	must(t, os.Truncate(dir+"/big.jar", model.MaxFilesBytes+1))
	url := "file://" + dir
	wantShipped(t, []jobspec.File{{Path: dir + "/a"}, {Path: url + "/big"}, {Path: url + "/big.jar", Name: "lib", Unpack: true}, {Path: url + "/z"}},
		map[string]string{"a": "a", "z": "z"}, "big PLAIN "+url+"/big", "lib ZIP "+url+"/big.jar")
}

func TestShipFromAStore(t *testing.T) {
	for _, variable := range []string{"DROVER_TEST_HDFS", "DROVER_TEST_S3"} {
		t.Run(variable, func(t *testing.T) {
			if os.Getenv(variable) == "" {
				t.Skip("make test-services starts a server")
			}
			url := os.Getenv(variable) + "/" + rand.Text()
			store, err := storage.Open(url)
			must(t, err)
			defer store.Close()
			_, err = store.Write(t.Context(), "d/50%.tar", func(io.Writer) error { return nil })
			must(t, err)
			wantShipped(t, []jobspec.File{{Path: url + "/d/"}, {Path: url + "/d"}, {Path: url + "/d/50%.tar", Unpack: true}},
				map[string]string{}, "50%.tar TAR "+url+"/d/50%25.tar", "d PLAIN "+url+"/d")
			wantError(t, jobspec.New("true").Ship(t.Context(), []jobspec.File{{Path: url + "/gone"}}), url+"/gone", "does not exist")
		})
	}
}

func TestShipRefuses(t *testing.T) {
	t.Chdir(makeTree(t, map[string]string{"a": "a", "b.zip": "b", "c.rar": "", "d.zip": "/"}))
	for words, files := range map[string][]jobspec.File{
		`both be shipped as "a"`:     {{Path: "a"}, {Path: "b.zip", Name: "a"}},
		`both be shipped as "b.zip"`: {{Path: "b.zip"}, {Path: "b.zip", Unpack: true}},
		`"c.rar": it is not an arch`: {{Path: "c.rar", Name: "c.zip", Unpack: true}},
		`"d.zip": it is not an arch`: {{Path: "d.zip", Unpack: true}},
		"without a slash":            {{Path: "a", Name: "x/y"}},
		"reserved":                   {{Path: "a", Name: ".drover-archive-0"}},
		`names no valid bucket`:      {{Path: "s3a:/bucket/a"}},
		`"gs" is unknown`:            {{Path: "gs://bucket/a"}},
	} {
		wantError(t, jobspec.New("true").Ship(t.Context(), files), words)
	}
}

func TestValidateAttachments(t *testing.T) {
	url := &model.Attachment_Url{Url: "s3://bucket/a"}
	name := []byte("a")
	for words, attachments := range map[string][]*model.Attachment{
		"without a slash": {{Name: []byte(".."), Source: url}},
		"no source":       {{Name: name}},
		"does not know":   {{Name: name, Source: url, Packing: 9}},
		"absolute URL":    {{Name: name, Source: &model.Attachment_Url{Url: "a"}}},
		`"../a" cannot`:   {{Name: name, Source: &model.Attachment_Shipped{Shipped: []byte("../a")}}},
		"ships none":      {{Name: name, Source: &model.Attachment_Shipped{Shipped: name}}},
		"two attachments": {{Name: name, Source: url}, {Name: name, Source: url}},
	} {
		job := jobspec.New("true")
		job.Spec.Attachments = attachments
		wantError(t, jobspec.Validate(job.Spec), words)
	}
}

func TestClaimAndDiscardOutput(t *testing.T) {
	dir, job := t.TempDir(), jobspec.New("true")
	if err := job.ClaimOutput(t.Context(), "file://"+dir); !errors.Is(err, jobspec.ErrOutputExists) || job.Spec.Output != nil {
		t.Errorf("got %v, with the output %v", err, job.Spec.Output)
	}
	must(t, job.ClaimOutput(t.Context(), "file://"+dir+"/out"))
	claimed := readTree(t, dir)
	must(t, jobspec.DiscardOutput(t.Context(), job.Spec.Output))
	if left := readTree(t, dir); len(claimed) != 1 || len(left) != 0 {
		t.Errorf("claimed %q, and left %q", claimed, left)
	}
}
