package storage

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
)

const (
	// defaultRegion is where a request goes, and how it is signed, if no setting names a region.
	defaultRegion = "us-east-1"
	// credentialsTimeout bounds one request to a service that gives out credentials.
	credentialsTimeout = 20 * time.Second
)

// An awsConfig is what AWS's variables and files say about reaching S3.
type awsConfig struct {
	aws.Config
	endpoint    string // "" for Amazon's
	regionIsSet bool   // by a variable; a profile's region need not be that of every bucket
	identity    string // whose credentials these are, for errors
}

// loadAWSConfig has AWS's library read the configuration. It sends no request: credentials are
// fetched when they are first used.
func loadAWSConfig(ctx context.Context, files awsFiles, dial dialFunc) (*awsConfig, error) {
	env, err := config.NewEnvConfig()
	if err != nil {
		return nil, misconfigured("%v; correct that variable", err)
	}
	hasKeys := env.Credentials.HasKeys()
	if !hasKeys && os.Getenv("AWS_ACCESS_KEY_ID")+os.Getenv("AWS_SECRET_ACCESS_KEY") != "" {
		return nil, misconfigured("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both")
	}
	profile, err := files.profile(ctx, env.SharedConfigProfile)
	// A task may have its job's keys, and a tracker's profile that the task's user cannot see.
	withoutProfile := hasKeys && errors.Is(err, errNoProfile)
	if err != nil && !withoutProfile {
		return nil, err
	}

	c := &awsConfig{endpoint: serviceEndpoint(ctx, "S3", env, profile), regionIsSet: env.Region != ""}
	client := credentialsClient(dial)
	if cmp.Or(env.CustomCABundle, profile.CustomCABundle) != "" {
		// The library adds the bundle to these, so that SSL_CERT_FILE still counts.
		client = client.WithTransportOptions(func(t *http.Transport) { t.TLSClientConfig.RootCAs, _ = x509.SystemCertPool() })
	}
	if withoutProfile {
		c.Config = aws.Config{
			Region: cmp.Or(env.Region, defaultRegion), HTTPClient: client,
			Credentials: credentials.StaticCredentialsProvider{Value: env.Credentials},
		}
		return c, nil
	}

	options := libraryOptions(client, serviceEndpoint(ctx, "STS", env, profile), profile)
	switch {
	case hasKeys:
	case namesIdentity(profile):
		// Unless the profile is named here, the library prefers a container's web identity.
		options = append(options, config.WithSharedConfigProfile(profile.Profile))
		c.identity = fmt.Sprintf("the AWS profile %q", profile.Profile)
	default:
		if err := files.checkNoKeysWereMeant(env.SharedConfigProfile); err != nil {
			return nil, err
		}
	}
	err = files.withPaths(func(configPath, credentialsPath []string) (err error) {
		c.Config, err = config.LoadDefaultConfig(ctx, append(options, config.WithSharedConfigFiles(configPath), config.WithSharedCredentialsFiles(credentialsPath))...)
		return err
	})
	c.Credentials = withOwnProcess(c.Credentials, profile)
	switch {
	case errors.As(err, new(config.AssumeRoleTokenProviderNotSetError)):
		return nil, misconfigured("%s needs an MFA code, which Drover cannot ask for; set the variables that `aws configure export-credentials --format env` prints", c.identity)
	case err != nil:
		return nil, misconfigured("cannot use the AWS configuration: %v; correct it", err)
	case !c.usesMachineRole() || os.Getenv("DROVER_AWS_INSTANCE_ROLE") == "1":
		return c, nil
	case c.identity != "":
		return nil, misconfigured("%s starts from this machine's role; set DROVER_AWS_INSTANCE_ROLE=1 to allow that", c.identity)
	}
	return nil, misconfigured("found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
		"put them in %s, or set DROVER_AWS_INSTANCE_ROLE=1 to use this machine's role", files.credentials.path)
}

// libraryOptions are those with which AWS's library reads its configuration.
func libraryOptions(client aws.HTTPClient, stsEndpoint string, profile config.SharedConfig) []func(*config.LoadOptions) error {
	// The library makes its STS client before it reads endpoint_url, so a private store's keys
	// and tokens would go to Amazon.
	atEndpoint := func(client *sts.Client) *sts.Client {
		return sts.New(client.Options(), func(o *sts.Options) {
			o.BaseEndpoint, o.Credentials = unlessEmpty(stsEndpoint), withOwnProcess(o.Credentials, profile)
		})
	}
	return []func(*config.LoadOptions) error{
		config.WithDefaultRegion(defaultRegion),
		config.WithDefaultsMode(aws.DefaultsModeLegacy), // the mode "auto" asks the metadata service
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = atEndpoint(client)
			}
		}),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			if client, ok := o.Client.(*sts.Client); ok {
				o.Client = atEndpoint(client)
			}
		}),
	}
}

// withOwnProcess replaces a provider that runs a profile's credential_process, and returns any other.
// The library would give the program our stdin, which may be the user's data, and would look for a
// shell in PATH, which a task's worker lacks.
func withOwnProcess(provider aws.CredentialsProvider, profile config.SharedConfig) aws.CredentialsProvider {
	if !aws.IsCredentialsProvider(provider, (*processcreds.Provider)(nil)) {
		return provider
	}
	for profile.Source != nil {
		profile = *profile.Source
	}
	return aws.NewCredentialsCache(processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		return exec.CommandContext(ctx, "/bin/sh", "-c", profile.CredentialProcess), nil
	})))
}

// credentialsClient returns the HTTP client that fetches credentials.
func credentialsClient(dial dialFunc) *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().WithTimeout(credentialsTimeout).WithTransportOptions(func(t *http.Transport) {
		t.DialContext, t.DisableKeepAlives = dial, true
		t.Proxy = func(r *http.Request) (*url.URL, error) {
			if r.URL.Scheme == "http" {
				return nil, nil // a proxy would ask its own machine's metadata service
			}
			return http.ProxyFromEnvironment(r)
		}
	})
}

// serviceEndpoint returns the URL that is set for a service, or "". It follows AWS's order but,
// unlike the library, takes an empty variable for one that is not set.
func serviceEndpoint(ctx context.Context, service string, env config.EnvConfig, profile config.SharedConfig) string {
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, []any{env, profile}); ignore {
		profile = config.SharedConfig{}
	}
	inProfile, _, _ := profile.GetServiceBaseEndpoint(ctx, service)
	return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_"+service), env.BaseEndpoint, inProfile, profile.BaseEndpoint)
}

// usesMachineRole reports whether the credentials come, in the end, from the instance or the container.
func (c *awsConfig) usesMachineRole() bool {
	provider, ok := c.Credentials.(aws.CredentialProviderSource)
	return !ok || slices.ContainsFunc(provider.ProviderSources(), func(source aws.CredentialSource) bool {
		return source == aws.CredentialSourceIMDS || source == aws.CredentialSourceHTTP || source == aws.CredentialSourceEnvVarsSTSWebIDToken
	})
}

// checkCredentials fetches the credentials unless they are cached, and explains a failure.
func (c *awsConfig) checkCredentials(ctx context.Context) error {
	_, err := c.Credentials.Retrieve(ctx)
	switch {
	case err == nil:
		return nil
	case c.identity == "":
		return misconfigured("cannot get this machine's role: %v; give it one, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err)
	case errors.As(err, new(*processcreds.ProviderError)): // it may quote the program's output, and so a secret
		return misconfigured("the credential_process of %s failed, or printed no valid credentials; run it by hand to see why", c.identity)
	case mayPass(err):
		return fmt.Errorf("cannot get the credentials of %s: %w", c.identity, err)
	}
	return misconfigured("cannot get the credentials of %s: %v; correct the profile, or what its role allows", c.identity, err)
}

func unlessEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
