package storage

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// s3Silence is how long a connection may carry nothing before its request is given up and tried again.
const s3Silence = time.Minute

// regionHeader is where a server names a bucket's region.
const regionHeader = "X-Amz-Bucket-Region"

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// An s3Transport sends requests to S3. It follows no redirect. It speaks only HTTP/1.1, in which a
// request has its connection to itself, so that one that stalls is not hidden by others.
type s3Transport struct{ *http.Transport }

// newS3Transport takes the dialer and the trusted certificates from another transport.
func newS3Transport(like *http.Transport, silence time.Duration) s3Transport {
	return s3Transport{&http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := like.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return idleTimeoutConn{conn, silence}, nil
		},
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{RootCAs: like.TLSClientConfig.RootCAs},
		TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: parallelCalls,
		IdleConnTimeout:     silence / 2,
		DisableCompression:  true, // an object is read as it is stored, whatever its Content-Encoding
	}}
}

// Do returns a response once its body has begun, so that the library repeats a download that
// stalls before its first byte. One that stalls later is resumed by its reader.
func (t s3Transport) Do(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := bufio.NewReader(response.Body)
	wanted := 1
	if response.StatusCode >= http.StatusMultipleChoices {
		wanted = body.Size()
	}
	start, err := body.Peek(wanted)
	if err != nil && !errors.Is(err, io.EOF) {
		response.Body.Close()
		return nil, err
	}
	// Some servers name the right region only in the text of an error, where the library drops it.
	var refusal struct{ Region string }
	if wanted > 1 && xml.NewDecoder(bytes.NewReader(start)).Decode(&refusal) == nil && refusal.Region != "" {
		response.Header.Set(regionHeader, refusal.Region)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	return response, nil
}

// An idleTimeoutConn fails once nothing has moved for a time. Each call extends the deadline in both
// directions, since the wait for an answer begins while a long upload is still being sent.
type idleTimeoutConn struct {
	net.Conn
	silence time.Duration
}

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence)) // if this fails, so does the read
	return c.Conn.Read(p)
}

func (c idleTimeoutConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence))
	return c.Conn.Write(p)
}
