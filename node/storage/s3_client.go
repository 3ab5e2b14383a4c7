package storage

import (
	"cmp"
	"context"
	"io/fs"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	// s3Tries is few enough that a server that is down is reported as such in about
	// two seconds, before a caller's deadline hides the cause.
	s3Tries = 5
	// AWS's files are checked for a change after rereadAfter.
	rereadAfter = time.Minute
	// maxKeyBytes is S3's limit.
	maxKeyBytes = 1024
)

// An s3Client is the library's client, with what it was made from. It never changes.
type s3Client struct {
	*s3.Client
	files     awsFiles
	config    *awsConfig
	transport s3Transport
	options   s3.Options // for any region
	region    string     // that requests are signed for
	located   bool       // its region is known to be the bucket's
}

// connect returns the client, for a call on a name.
func (s *s3Store) connect(ctx context.Context, name string) (*s3Client, error) {
	if key := s.key(name); len(key) > maxKeyBytes || !utf8.ValidString(key) {
		return nil, kindError{fs.ErrInvalid, "S3 allows only UTF-8 in a key, and 1024 bytes of it; choose another name"}
	}
	client, err := s.configure(ctx)
	if err != nil {
		return nil, err
	}
	if err := client.config.checkCredentials(ctx); err != nil || client.located {
		return client, err
	}
	region, err := client.findRegion(ctx, s.bucket)
	if err != nil {
		return nil, err
	}
	located := client.inRegion(region)
	located.located = true
	s.client.CompareAndSwap(client, located)
	return located, nil
}

// inRegion returns a copy of the client for a region.
func (c s3Client) inRegion(region string) *s3Client {
	c.region, c.Client = region, s3.New(c.options, func(o *s3.Options) {
		// The library refuses a region that could not be part of a host name, as a private store's may not.
		if o.Region = region; o.BaseEndpoint != nil {
			o.Region = defaultRegion
			s3.WithSigV4SigningRegion(region)(o)
		}
	})
	return &c
}

// configure returns the last client, or a new one if AWS's files have changed.
func (s *s3Store) configure(ctx context.Context) (*s3Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	client := s.client.Load()
	if time.Since(s.filesRead) < rereadAfter {
		return client, nil
	}
	if files := readAWSFiles(); client == nil || files != client.files {
		config, err := loadAWSConfig(ctx, files, s.dial)
		if err != nil {
			return nil, err
		}
		if client, err = newS3Client(files, config, s.silence); err != nil {
			return nil, err
		}
		s.close()
		s.client.Store(client)
	}
	s.filesRead = time.Now()
	return client, nil
}

func (s *s3Store) close() {
	if client := s.client.Load(); client != nil {
		client.transport.CloseIdleConnections()
	}
}

// amazonHost matches the usual names of Amazon's S3, and captures the region in one.
var amazonHost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^s3(?:[.-]([a-z]{2}(?:-[a-z]+)+-\d+))?\.amazonaws\.com(?:\.cn)?$`)
})

// namesEachBucket reports whether a server has a DNS name for each bucket. Amazon's S3 prefers that, and
// Alibaba's demands it. A private store on one of Amazon's machines or load balancers has none.
func namesEachBucket(host string) bool {
	isAmazonS3 := strings.HasSuffix(host, ".amazonaws.com") && strings.Contains("."+host, ".s3") && !strings.Contains(host, ".elb.")
	return isAmazonS3 || strings.HasSuffix(host, ".aliyuncs.com")
}

// parseServer returns nil for anything but the URL of a server, with no user and no path.
func parseServer(endpoint string) *url.URL {
	server, err := url.Parse(endpoint)
	if err != nil || (server.Scheme != "http" && server.Scheme != "https") || server.Hostname() == "" || server.User != nil || strings.Trim(server.Path, "/") != "" {
		return nil
	}
	return server
}

func newS3Client(files awsFiles, config *awsConfig, silence time.Duration) (*s3Client, error) {
	server := parseServer(cmp.Or(config.endpoint, "https://s3.amazonaws.com"))
	if server == nil {
		return nil, misconfigured("AWS_ENDPOINT_URL, or the profile's endpoint_url, is not the URL of a server; set it to https://host:port or http://host:port")
	}
	transport := newS3Transport(config.HTTPClient.(*awshttp.BuildableClient).GetTransport(), silence)
	options := s3.NewFromConfig(config.Config, suitAnyServer, func(o *s3.Options) {
		o.HTTPClient, o.Retryer, o.RetryMaxAttempts = transport, newS3Retryer(), 0
		if match := amazonHost().FindStringSubmatch(server.Hostname()); match != nil {
			o.BaseEndpoint = nil // the library knows the host of each region
			if !config.regionIsSet {
				o.Region = cmp.Or(match[1], o.Region)
			}
			return
		}
		o.BaseEndpoint, o.UsePathStyle = aws.String(server.Scheme+"://"+server.Host), !namesEachBucket(server.Hostname())
		// These choose among Amazon's hosts, and the library refuses them beside any other.
		o.EndpointOptions.UseDualStackEndpoint, o.EndpointOptions.UseFIPSEndpoint = aws.DualStackEndpointStateDisabled, aws.FIPSEndpointStateDisabled
	}).Options()
	client := s3Client{files: files, config: config, transport: transport, options: options, located: config.regionIsSet}
	return client.inRegion(options.Region), nil
}

func newS3Retryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.BaseDelay, o.MaxBackoff = s3Tries, 200*time.Millisecond, time.Second
		o.RateLimiter = ratelimit.None // or an outage would use up the retries of later calls
		o.Retryables = append([]retry.IsErrorRetryable{retry.NoRetryCanceledError{}, retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if mayPass(err) {
				return aws.TrueTernary
			}
			return aws.UnknownTernary
		})}, o.Retryables...)
	})
}

// suitAnyServer turns off those habits of the library that only Amazon's S3 is sure to understand.
func suitAnyServer(o *s3.Options) {
	// Uploads carry Content-MD5, in place of a CRC in a trailer.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	o.ContinueHeaderThresholdBytes = -1
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		// Google's server, and some proxies, rewrite Accept-Encoding, so it must not be signed.
		_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // which not every request has
		return stack.Build.Add(middleware.BuildMiddlewareFunc("DropOperationName", dropOperationName), middleware.After)
	})
}

// dropOperationName removes the parameter x-id, which is no part of S3's protocol.
func dropOperationName(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (middleware.BuildOutput, middleware.Metadata, error) {
	target := in.Request.(*smithyhttp.Request).URL
	query := target.Query()
	query.Del("x-id")
	target.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return next.HandleBuild(ctx, in)
}

// findRegion asks the server where a bucket is. If it will not say, the client's region stands.
func (c *s3Client) findRegion(ctx context.Context, bucket string) (region string, err error) {
	if c.options.BaseEndpoint == nil { // Amazon names the region in any answer to this, even a refusal
		var head *s3.HeadBucketOutput
		if head, err = c.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &bucket}); err == nil {
			region = aws.ToString(head.BucketRegion)
		}
	} else {
		var location *s3.GetBucketLocationOutput
		if location, err = c.GetBucketLocation(ctx, &s3.GetBucketLocationInput{Bucket: &bucket}); err == nil {
			region = strings.TrimSpace(string(location.LocationConstraint))
		}
	}
	refusal, refused := refusalOf(err)
	if err != nil && (!refused || mayPass(err) || refusal.code == "NoSuchBucket") {
		return "", s3Cause(err)
	}
	return cmp.Or(region, refusal.region, c.region), nil
}
