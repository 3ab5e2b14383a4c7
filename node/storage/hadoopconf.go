package storage

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/drover/drover/node/internal/hadoopxml"
)

const confDirVariable = "HADOOP_CONF_DIR"

// HadoopConf reads the settings in HADOOP_CONF_DIR, which are none if that is unset.
func HadoopConf() (map[string]string, error) {
	conf, dir := map[string]string{}, os.Getenv(confDirVariable)
	if dir == "" {
		return conf, nil
	}
	add := func(name, value string) { conf[strings.TrimSpace(name)] = strings.TrimSpace(value) }
	for _, name := range []string{"core-site.xml", "hdfs-site.xml", "mapred-site.xml"} {
		path := filepath.Join(dir, name)
		if err := ignoreMissing(hadoopxml.Read(path, add)); err != nil {
			return nil, misconfigured("cannot read the Hadoop configuration %s: %v; correct it, or HADOOP_CONF_DIR", path, err)
		}
	}
	return conf, nil
}

func defaultFSOf(conf hadoopconf.HadoopConf) string {
	return cmp.Or(conf["fs.defaultFS"], conf["fs.default.name"])
}

func hadoopUser() (string, error) {
	if name := os.Getenv("HADOOP_USER_NAME"); name != "" {
		return name, nil
	}
	current, err := user.Current()
	if err != nil {
		return "", misconfigured("this user has no name: %v; set HADOOP_USER_NAME", err)
	}
	return current.Username, nil
}

// hdfsOptions says how to reach a namenode or a nameservice, and as whom.
func hdfsOptions(host string) (options hdfs.ClientOptions, err error) {
	settings, err := HadoopConf()
	if err != nil {
		return options, err
	}
	conf, dir := hadoopconf.HadoopConf(settings), os.Getenv(confDirVariable)
	options = hdfs.ClientOptionsFromConf(conf)
	if options.KerberosClient != nil {
		return options, misconfigured("the configuration in %s asks for Kerberos, which Drover does not have; use an HDFS with simple authentication", dir)
	}

	if host == "" {
		defaultFS := defaultFSOf(conf)
		u, err := url.Parse(defaultFS)
		if err != nil || u.Scheme != "hdfs" || u.Host == "" {
			return options, misconfigured("the URL names no namenode, nor does fs.defaultFS (%q) in HADOOP_CONF_DIR (%q); set those, or write hdfs://host:port/path", defaultFS, dir)
		}
		host = u.Host
	}
	if options.Addresses = conf.NamenodesForNameservice(host); options.Addresses == nil {
		u := url.URL{Host: host}
		options.Addresses = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultNamenodePort))}
	}

	options.User, err = hadoopUser()
	return options, err
}

// misconfigured returns an error that matches fs.ErrInvalid. It does not wrap its cause, so
// that a missing configuration file is not mistaken for a missing file in the store.
func misconfigured(format string, args ...any) error {
	return kindError{fs.ErrInvalid, fmt.Sprintf(format, args...)}
}
