// Package services is for black-box tests that need a real HDFS or S3 server.
//
// They find a base URL in DROVER_TEST_HDFS or DROVER_TEST_S3, work in a new folder
// below it, and are skipped if it is not set. `make test-services` starts both servers
// with the program in serve, which also sets the variables that give access to them.
// A test that kills servers starts an HDFS of its own, from the programs in DROVER_TEST_HADOOP.
package services
