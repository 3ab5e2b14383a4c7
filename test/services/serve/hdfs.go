package main

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/drover/drover/test/harness"
)

const hdfsUser = "drover" // the servers run under this name too, which makes it the superuser

func startHDFS(t harness.T, prefix, dir string) service {
	const anyPort = "127.0.0.1:0"
	address, conf := harness.ReserveAddr(t), filepath.Join(dir, "conf")
	writeFile(t, filepath.Join(conf, "core-site.xml"), hadoopXML(map[string]string{
		"fs.defaultFS":   "hdfs://" + address,
		"hadoop.tmp.dir": filepath.Join(dir, "data"),
	}))
	writeFile(t, filepath.Join(conf, "hdfs-site.xml"), hadoopXML(map[string]string{
		"fs.trash.interval":         "1440",
		"dfs.replication":           "1",
		"dfs.blocksize":             "8m",    // so that a test's file can have several
		"dfs.webhdfs.enabled":       "false", // its jars are missing
		"dfs.namenode.http-address": anyPort,
		"dfs.datanode.address":      anyPort,
		"dfs.datanode.http.address": anyPort,
		"dfs.datanode.ipc.address":  anyPort,
		"dfs.datanode.hostname":     "localhost",

		"dfs.namenode.datanode.registration.ip-hostname-check": "false",
	}))
	writeFile(t, filepath.Join(conf, "log4j.properties"), `log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.TTCCLayout
`)
	for _, app := range []string{"hdfs", "datanode", "static"} {
		harness.Must(t, os.MkdirAll(filepath.Join(conf, "webapps", app), 0o700))
	}

	java := func(name, class string, args ...string) *process {
		return startLogged(t, name, dir, []string{"HADOOP_USER_NAME=" + hdfsUser}, append([]string{
			filepath.Join(prefix, "bin", "java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
			"-Djava.io.tmpdir=" + dir, "-cp", conf + ":" + filepath.Join(prefix, "pyspark", "jars", "*"),
			"org.apache.hadoop.hdfs.server." + class,
		}, args...)...)
	}
	java("format", "namenode.NameNode", "-format", "-nonInteractive").wait(t)
	return service{
		name:      "HDFS",
		processes: []*process{java("namenode", "namenode.NameNode"), java("datanode", "datanode.DataNode")},
		probe:     func(context.Context) error { return probeHDFS(address) },
		variables: []string{"DROVER_TEST_HDFS=hdfs://" + address + "/test", "HADOOP_CONF_DIR=" + conf, "HADOOP_USER_NAME=" + hdfsUser},
	}
}

func probeHDFS(address string) error {
	client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{address}, User: hdfsUser, NamenodeReadTimeout: 3 * time.Second})
	if err != nil {
		return err
	}
	defer client.Close()
	if space, err := client.StatFs(); err != nil {
		return err
	} else if space.Remaining == 0 {
		return errors.New("no datanode has reported free space")
	}
	return client.MkdirAll("/test", 0o755)
}

func hadoopXML(properties map[string]string) string {
	var text strings.Builder
	for name, value := range properties {
		fmt.Fprintf(&text, "  <property><name>%s</name><value>%s</value></property>\n", name, html.EscapeString(value))
	}
	return "<configuration>\n" + text.String() + "</configuration>\n"
}
