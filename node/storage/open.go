package storage

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
)

// Open returns the Folder at a URL:
//
//	file:///abs/path
//	hdfs://host:port/path, or hdfs:///path for the fs.defaultFS of HADOOP_CONF_DIR
//	s3://bucket/prefix, for which s3a and s3n are other spellings
//
// In the path, "%", "#" and "?" are written %25, %23 and %3F. Open checks the URL
// and does no I/O: configuration and credentials are read when they are needed.
func Open(rawURL string) (*Folder, error) {
	f, err := open(rawURL)
	if err != nil {
		return nil, fmt.Errorf("storage URL %q: %w", hidePassword(rawURL), err)
	}
	return f, nil
}

// password is looser than url.Parse, since an AWS secret may hold a slash.
var password = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)^((?:[^/]*/+)?[^/:]*:).*@`) })

func hidePassword(rawURL string) string { return password().ReplaceAllString(rawURL, "${1}xxxxx@") }

var errCredentials = errors.New("it holds a user or a password, which everyone would see; take that out, " +
	"and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3, or HADOOP_USER_NAME for HDFS")

// schemes has the back ends, and forms names them to the user.
var schemes = map[string]func(u *url.URL, dir string) (*Folder, error){
	"file": openFile, "hdfs": openHDFS, "s3": openS3, "s3a": openS3, "s3n": openS3,
}

const forms = "file:///abs/path, hdfs://host:port/path or s3://bucket/prefix"

func open(rawURL string) (*Folder, error) {
	u, err := url.Parse(rawURL)
	switch {
	case err != nil && password().MatchString(rawURL), err == nil && u.User != nil:
		return nil, errCredentials
	case errors.As(err, new(url.EscapeError)):
		return nil, errors.New(`a "%" starts an escape; write it as %25`)
	case err != nil:
		return nil, fmt.Errorf("%w; write %s", errors.Unwrap(err), forms)
	case u.Scheme == "" && path.IsAbs(rawURL):
		return nil, fmt.Errorf("it has no scheme; for a local folder write %s", Local(rawURL).URL(""))
	case u.Scheme == "", u.Opaque != "":
		return nil, errors.New("it is not an absolute URL; write " + forms)
	case strings.ContainsAny(rawURL, "#?"):
		return nil, errors.New(`a "#" or "?" ends the path; write them as %23 and %3F`)
	}
	openScheme, ok := schemes[u.Scheme]
	if !ok {
		return nil, fmt.Errorf("the scheme %q is unknown; write %s", u.Scheme, forms)
	}
	return openScheme(u, path.Clean("/"+u.Path))
}

func openFile(u *url.URL, dir string) (*Folder, error) {
	if (u.Host != "" && u.Host != "localhost") || u.Path == "" {
		return nil, errors.New("the path is not absolute; write it after three slashes, as in file:///abs/path")
	}
	return Local(dir), nil
}

func openHDFS(u *url.URL, dir string) (*Folder, error) {
	if err := checkHDFSPath(dir); err != nil {
		return nil, err
	}
	return newFolder(url.URL{Scheme: "hdfs", Host: u.Host, Path: dir}, &hdfsStore{host: u.Host, root: dir}), nil
}

func openS3(u *url.URL, dir string) (*Folder, error) {
	if !bucketName().MatchString(u.Host) || net.ParseIP(u.Host) != nil {
		return nil, errors.New("it names no valid bucket; write s3://bucket/prefix, and put the server, if not Amazon's, in AWS_ENDPOINT_URL")
	}
	return newFolder(url.URL{Scheme: "s3", Host: u.Host, Path: dir}, newS3Store(u.Host, dir[1:])), nil
}
