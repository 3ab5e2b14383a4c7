package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// An s3Error is a server's refusal of a request.
type s3Error struct {
	status        int
	code, message string
	region        string // the bucket's, if the server named it
}

func (e s3Error) Error() string {
	if e.message == "" || e.message == e.code {
		return fmt.Sprintf("%s (status %d)", cmp.Or(e.code, http.StatusText(e.status)), e.status)
	}
	return fmt.Sprintf("%s (%s)", e.message, e.code)
}

// s3Cause takes the cause out of an error of the library. A missing key is fs.ErrNotExist.
func s3Cause(err error) error {
	if refusal, ok := refusalOf(err); ok {
		if refusal.code == "NoSuchKey" {
			return fs.ErrNotExist
		}
		return refusal
	}
	if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return unsent
	}
	return err
}

// refusalOf finds a server's refusal in an error.
func refusalOf(err error) (refusal s3Error, ok bool) {
	if refusal, ok := errors.AsType[s3Error](err); ok {
		return refusal, true
	}
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || answer.HTTPStatusCode() < http.StatusMultipleChoices {
		return refusal, false
	}
	refusal = s3Error{status: answer.HTTPStatusCode(), region: answer.Response.Header.Get(regionHeader)}
	if described, ok := errors.AsType[smithy.APIError](err); ok {
		refusal.code, refusal.message = described.ErrorCode(), described.ErrorMessage()
	}
	return refusal, true
}

// statusOf returns the HTTP status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	refusal, _ := refusalOf(err)
	return refusal.status
}

var (
	passingStatuses = []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}
	// passingCodes may come with another status.
	passingCodes = []string{"RequestTimeout", "InternalError", "SlowDown", "Throttling"}

	// errCutShort is for an answer of 200 without a result. S3 sends that status before it does the work.
	errCutShort = fmt.Errorf("the server did not confirm the new object: %w", io.ErrUnexpectedEOF)
)

// mayPass reports whether a request that failed may succeed later.
func mayPass(err error) bool {
	if refusal, ok := refusalOf(err); ok {
		return slices.Contains(passingStatuses, refusal.status) || slices.Contains(passingCodes, refusal.code)
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) || errors.Is(err, http.ErrSchemeMismatch) {
		return false
	}
	return errors.As(err, new(*smithyhttp.RequestSendError)) || errors.As(err, new(*net.OpError)) || isAny(err, io.ErrUnexpectedEOF, context.DeadlineExceeded)
}

func (*s3Store) isUnavailable(err error) bool { return mayPass(err) }

func (s *s3Store) advise(err error) string {
	client := s.client.Load()
	switch refusal, _ := refusalOf(err); {
	case refusal.code == "NoSuchBucket":
		return "create the bucket, or correct its name"
	case refusal.region != "" && client != nil && refusal.region != client.region:
		return "set AWS_REGION=" + refusal.region
	case refusal.status == http.StatusForbidden:
		return "check the AWS credentials, what they allow, and this machine's clock"
	}
	return "check that the S3 server is up, and AWS_ENDPOINT_URL or fs.s3a.endpoint if it is not Amazon's"
}
