package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/drover/drover/test/harness"
)

const bucket, accessKey, region = "drover", "drover", "us-east-1"

// startS3 starts SeaweedFS.
func startS3(t harness.T, prefix, dir string) service {
	secretKey, identities := rand.Text(), filepath.Join(dir, "identities.json")
	writeFile(t, identities, fmt.Sprintf(`{"identities": [{
		"name": "drover",
		"credentials": [{"accessKey": %q, "secretKey": %q}],
		"actions": ["Admin", "Read", "Write", "List"]
	}]}`, accessKey, secretKey))

	command := []string{
		filepath.Join(prefix, "bin", "weed"), "-logtostderr", "server", "-dir=" + dir,
		"-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100",
		"-s3", "-s3.config=" + identities, "-s3.port.iceberg=0",
		"-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
	}
	addresses := map[string]string{}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{part + ".port", part + ".port.grpc"} {
			addresses[flag] = harness.ReserveAddr(t)
			_, port, _ := net.SplitHostPort(addresses[flag])
			command = append(command, "-"+flag+"="+port)
			if strings.HasSuffix(flag, ".grpc") { // no flag moves the socket beside this port
				t.Cleanup(func() { os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + port + ".sock") })
			}
		}
	}
	address := addresses["s3.port"]

	client := s3.New(s3.Options{
		BaseEndpoint: new("http://" + address), UsePathStyle: true, Region: region, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	return service{
		name:      "S3",
		processes: []*process{startLogged(t, "seaweedfs", dir, []string{"WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}, command...)},
		probe:     func(ctx context.Context) error { return probeS3(ctx, client) },
		variables: []string{
			"DROVER_TEST_S3=s3://" + bucket + "/test", "AWS_ENDPOINT_URL=http://" + address,
			"AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey,
		},
	}
}

// probeS3 stores an object, since the port opens long before that is possible.
func probeS3(ctx context.Context, client *s3.Client) error {
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucket)})
	if err != nil && !errors.As(err, new(*types.BucketAlreadyOwnedByYou)) && !errors.As(err, new(*types.BucketAlreadyExists)) {
		return err
	}
	_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(bucket), Key: new("ready"), Body: strings.NewReader(strings.Repeat("x", 1<<16))})
	return err
}
