// Package hadoop configures Hadoop's own programs for tests, so that they listen on loopback and keep
// their data in a given folder.
package hadoop

import (
	"fmt"
	"html"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/test/harness"
)

// User is whom the programs run as, which makes it the superuser.
const User = "drover"

// A Site is an installation of Hadoop, with the configuration and the data of one machine.
type Site struct {
	Conf, Data string // folders
	prefix     string
}

// NewSite writes a configuration into dir. The conda prefix holds Java and the jars. Later settings
// override earlier ones.
func NewSite(t harness.T, prefix, dir string, settings ...map[string]string) Site {
	site := Site{Conf: filepath.Join(dir, "conf"), Data: filepath.Join(dir, "data"), prefix: prefix}
	const anyPort = "127.0.0.1:0"
	all := map[string]string{
		"hadoop.tmp.dir":            site.Data,
		"dfs.webhdfs.enabled":       "false", // its jars are missing
		"dfs.namenode.http-address": anyPort,
		"dfs.datanode.address":      anyPort,
		"dfs.datanode.http.address": anyPort,
		"dfs.datanode.ipc.address":  anyPort,
		"dfs.datanode.hostname":     "localhost",

		"dfs.namenode.datanode.registration.ip-hostname-check": "false",
	}
	for _, more := range settings {
		maps.Copy(all, more)
	}
	var properties strings.Builder
	for name, value := range all {
		fmt.Fprintf(&properties, "  <property><name>%s</name><value>%s</value></property>\n", name, html.EscapeString(value))
	}

	harness.Must(t, os.MkdirAll(site.Data, 0o700))
	for _, app := range []string{"hdfs", "datanode", "static"} {
		harness.Must(t, os.MkdirAll(filepath.Join(site.Conf, "webapps", app), 0o700))
	}
	xml := "<configuration>\n" + properties.String() + "</configuration>\n"
	for name, text := range map[string]string{"core-site.xml": xml, "hdfs-site.xml": xml, "log4j.properties": logToConsole} {
		harness.Must(t, os.WriteFile(filepath.Join(site.Conf, name), []byte(text), 0o600))
	}
	return site
}

const logToConsole = `log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.TTCCLayout
`

// Command returns the command line of a class below org.apache.hadoop.hdfs.
func (s Site) Command(class string, args ...string) []string {
	return append([]string{
		"env", "HADOOP_USER_NAME=" + User,
		filepath.Join(s.prefix, "bin", "java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + s.Data, "-cp", s.Conf + ":" + filepath.Join(s.prefix, "pyspark", "jars", "*"),
		"org.apache.hadoop.hdfs." + class,
	}, args...)
}
