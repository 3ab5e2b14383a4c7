package main

import (
	"context"
	"errors"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/services/hadoop"
)

func startHDFS(t harness.T, prefix, dir string) service {
	address := harness.ReserveAddr(t)
	site := hadoop.NewSite(t, prefix, dir, map[string]string{
		"fs.defaultFS":      "hdfs://" + address,
		"fs.trash.interval": "1440",
		"dfs.replication":   "1",
		"dfs.blocksize":     "8m", // so that a test's file can have several

		"dfs.namenode.acls.enabled": "true",
	})
	java := func(name, class string, args ...string) *process {
		return startLogged(t, name, dir, nil, site.Command(class, args...)...)
	}
	java("format", "server.namenode.NameNode", "-format", "-nonInteractive").wait(t)
	return service{
		name:      "HDFS",
		processes: []*process{java("namenode", "server.namenode.NameNode"), java("datanode", "server.datanode.DataNode")},
		probe:     func(context.Context) error { return probeHDFS(address) },
		variables: []string{
			"DROVER_TEST_HDFS=hdfs://" + address + "/test", "DROVER_TEST_HADOOP=" + prefix,
			"HADOOP_CONF_DIR=" + site.Conf, "HADOOP_USER_NAME=" + hadoop.User,
		},
	}
}

func probeHDFS(address string) error {
	client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{address}, User: hadoop.User, NamenodeReadTimeout: 3 * time.Second})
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
