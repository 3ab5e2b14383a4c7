package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	// s3Tries is few enough that a server that is down is reported as such in about
	// two seconds, before a caller's deadline hides the cause.
	s3Tries = 5
	// Keys that do not say when they expire are read again after keysLifetime.
	keysLifetime = time.Minute
)

// connect returns the client, for a call on a name.
func (s *s3Store) connect(name string) (*minio.Core, error) {
	if s3utils.CheckValidObjectNamePrefix(s.key(name)) != nil {
		return nil, kindError{fs.ErrInvalid, "S3 allows only UTF-8 in a key, and 1024 bytes of it; choose another name"}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		return s.client, nil
	}

	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, misconfigured("AWS_ENDPOINT_URL is not the URL of a server; set it to https://host:port or http://host:port")
	}
	secure := endpoint.Scheme == "https"
	if s.transport, err = minio.DefaultTransport(secure); err != nil {
		return nil, err
	}
	s.client, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds:      credentials.New(new(awsKeys)),
		Secure:     secure,
		Transport:  s.transport,
		Region:     awsRegion(),
		MaxRetries: s3Tries,
	})
	if err != nil {
		return nil, misconfigured("%v; correct AWS_ENDPOINT_URL", err)
	}
	return s.client, nil
}

func (s *s3Store) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
}

// awsRegion returns "" if the library is to ask the server.
func awsRegion() string { return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")) }

// awsKeys finds credentials. The library's own chain would drop every error and go
// on unsigned.
type awsKeys struct {
	credentials.Expiry
}

func (k *awsKeys) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

func (k *awsKeys) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	keys, err := findKeys(cc)
	if err == nil {
		k.SetExpiration(cmp.Or(keys.Expiration, time.Now().Add(keysLifetime)), credentials.DefaultExpiryWindow)
	}
	return keys, err
}

func findKeys(cc *credentials.CredContext) (credentials.Value, error) {
	keys, _ := new(credentials.EnvAWS).RetrieveWithCredContext(cc) // it cannot fail
	if (keys.AccessKeyID == "") != (keys.SecretAccessKey == "") {
		return keys, misconfigured("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both")
	} else if keys.AccessKeyID != "" {
		return keys, nil
	}

	keys, err := new(credentials.FileAWSCredentials).RetrieveWithCredContext(cc)
	if err == nil && keys.AccessKeyID != "" {
		return keys, nil
	}
	file := "it has no keys"
	if errors.As(err, new(*fs.PathError)) {
		file = err.Error()
	} else if err != nil {
		file, _, _ = strings.Cut(err.Error(), ":") // the parser goes on to quote the line, which may be the secret
	}

	if os.Getenv("DROVER_AWS_INSTANCE_ROLE") != "1" {
		return keys, misconfigured("found no AWS credentials (credentials file: %s); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"put them in ~/.aws/credentials, or set DROVER_AWS_INSTANCE_ROLE=1 to use this machine's role", file)
	}
	if keys, err = instanceRole().RetrieveWithCredContext(cc); err != nil {
		return keys, misconfigured("cannot get this machine's role: %v; give it one, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err)
	}
	return keys, nil
}

// instanceRole asks the metadata service directly, where a proxy would answer with
// its own machine's role.
func instanceRole() *credentials.IAM {
	return &credentials.IAM{
		Endpoint: strings.TrimSuffix(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/"),
		Client:   &http.Client{Timeout: dialTimeout, Transport: &http.Transport{DisableKeepAlives: true}},
	}
}
