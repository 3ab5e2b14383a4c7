package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
)

// awsFiles are the two files that hold AWS's profiles. AWS's library parses them, but it skips a
// file or a line that it cannot read, and would go on to another identity or another server. So
// they are checked here first.
type awsFiles struct {
	config, credentials awsFile
}

// An awsFile is comparable, so that a change to it can be noticed.
type awsFile struct {
	path       string
	text       string
	unreadable bool // it exists, but cannot be read
}

const byteOrderMark = "\ufeff"

// errNoProfile means that the chosen profile is missing, or may be in a file that cannot be read.
var errNoProfile = errors.New("no such profile")

func readAWSFiles() awsFiles {
	read := func(path string) awsFile {
		_, missing := os.Stat(path)
		text, err := os.ReadFile(path)
		return awsFile{path, string(text), err != nil && missing == nil}
	}
	return awsFiles{
		config:      read(cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename())),
		credentials: read(cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename())),
	}
}

// profile returns the profile of a name. Without a name it is the default one, which need not exist.
func (f awsFiles) profile(ctx context.Context, name string) (profile config.SharedConfig, err error) {
	if err := cmp.Or(f.config.check(), f.credentials.check()); err != nil {
		return profile, err
	}
	err = f.withPaths(func(configPath, credentialsPath []string) (err error) {
		profile, err = config.LoadSharedConfigProfile(ctx, cmp.Or(name, "default"), func(o *config.LoadSharedConfigOptions) {
			o.ConfigFiles, o.CredentialsFiles = configPath, credentialsPath
		})
		return err
	})
	missing := errors.As(err, new(config.SharedConfigProfileNotExistError)) && !errors.As(err, new(config.SharedConfigAssumeRoleError))
	switch {
	case missing && name == "":
		return profile, nil
	case missing:
		return profile, kindError{errNoProfile, fmt.Sprintf("the AWS profile %q is in neither %s nor %s; add it, or correct AWS_PROFILE", name, f.config.path, f.credentials.path)}
	case err != nil:
	case profile.RoleARN != "" && !namesIdentity(profile):
		err = errors.New("its role_arn needs a source_profile or a credential_source")
	case profile.ServicesSectionName != "" && len(profile.Services.ServiceValues) == 0:
		err = fmt.Errorf("the section [services %s] is missing or empty", profile.ServicesSectionName)
	default:
		return profile, nil
	}
	return profile, misconfigured("cannot use the AWS profile %q: %s; correct it in %s or %s",
		cmp.Or(name, "default"), strings.Join(strings.Fields(err.Error()), " "), f.config.path, f.credentials.path)
}

// namesIdentity reports whether a profile says where its credentials come from.
func namesIdentity(p config.SharedConfig) bool {
	return p.Credentials.HasKeys() || cmp.Or(p.SourceProfileName, p.CredentialSource, p.CredentialProcess, p.WebIdentityTokenFile,
		p.LoginSession, p.SSOSessionName, p.SSOStartURL, p.SSOAccountID, p.SSORoleName) != ""
}

// checkNoKeysWereMeant is for a profile that gave no credentials. If the credentials file has a
// section for it all the same, then its keys are empty or something is misspelt.
func (f awsFiles) checkNoKeysWereMeant(name string) error {
	name = cmp.Or(name, "default")
	heading, err := regexp.Compile(`(?im)^[\s` + byteOrderMark + `]*\[\s*(profile\s+)?` + regexp.QuoteMeta(name) + `\s*]`)
	if err != nil || heading.MatchString(f.credentials.text) {
		return misconfigured("the AWS profile %q in %s gives no keys; write aws_access_key_id and aws_secret_access_key under [%[1]s], or remove the section", name, f.credentials.path)
	}
	return nil
}

// check refuses a file of which the library would skip a part. It never quotes a line, which may hold a secret.
func (f awsFile) check() error {
	if f.unreadable {
		return kindError{errNoProfile, fmt.Sprintf("cannot read %s; make it a file that this user may read", f.path)}
	}
	for i, line := range strings.Split(strings.TrimPrefix(f.text, byteOrderMark), "\n") {
		text := strings.TrimSpace(line[:strings.IndexAny(line+"#", "#;")])
		isHeading := strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
		continues := strings.IndexAny(line, " \t") == 0
		if text != "" && !isHeading && !continues && !strings.ContainsAny(text, "=:") {
			return misconfigured("line %d of %s is neither a [section] nor a key = value; correct it, and save the file as UTF-8", i+1, f.path)
		}
	}
	return nil
}

// withPaths calls load with the paths at which the library is to read each file, once. The library
// loses the section that follows a byte order mark, so it gets such a file from a pipe, without the mark.
func (f awsFiles) withPaths(load func(configPath, credentialsPath []string) error) error {
	var paths []string
	for _, file := range []awsFile{f.config, f.credentials} {
		if text, marked := strings.CutPrefix(file.text, byteOrderMark); marked {
			from, to, err := os.Pipe()
			if err != nil {
				return err
			}
			defer from.Close()
			go func() {
				defer to.Close()
				_, _ = io.WriteString(to, text) // fails only if load has ended
			}()
			file.path = fmt.Sprint("/dev/fd/", from.Fd())
		}
		paths = append(paths, file.path)
	}
	return load(paths[:1], paths[1:])
}
