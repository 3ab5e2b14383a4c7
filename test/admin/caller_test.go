package admin_test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	_ "github.com/drover/drover/node/api" // for its descriptors
	"github.com/drover/drover/test/harness"
)

// What comes of a call, beside Connect's other error codes.
const (
	ok       = "ok"
	denied   = "permission_denied"
	noRoute  = "no such route"
	hungUpOn = "no answer"
)

// procedures returns every call of the API, by a name such as "Jobs/Submit".
func procedures() map[string]protoreflect.MethodDescriptor {
	all := map[string]protoreflect.MethodDescriptor{}
	protoregistry.GlobalFiles.RangeFilesByPackage("drover.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j)
				all[fmt.Sprint(service.Name(), "/", method.Name())] = method
			}
		}
		return true
	})
	return all
}

// A caller speaks the protocol itself. Unlike the Go client it asks the very node that
// it is told to, makes the daemons' calls too, and leaves all refusing to the server.
type caller struct {
	scene     *scene
	transport *http.Transport
	header    http.Header
}

// An answer has a code, and the body or the reason why there is none.
type answer struct{ code, body string }

// caller returns one that trusts the cluster, and shows the key in a file, if it has one.
func (s *scene) caller(keyFile string) *caller {
	s.t.Helper()
	ca, err := os.ReadFile(filepath.Join(s.Keys, "ca.pem"))
	harness.Must(s.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "daemon.drover"}
	config.RootCAs.AppendCertsFromPEM(ca)
	if keyFile != "" {
		key, err := tls.LoadX509KeyPair(keyFile, keyFile)
		harness.Must(s.t, err)
		// From Certificates, Go would withhold one of a CA that the server does not name.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &key, nil }
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	s.t.Cleanup(transport.CloseIdleConnections)
	return &caller{s, transport, http.Header{}}
}

// call sends a request in JSON, and repeats it while there is no leader.
func (c *caller) call(to *harness.Node, procedure, request string) (a answer) {
	c.scene.t.Helper()
	harness.Eventually(c.scene.t, func() error {
		if a = c.callOnce(to, procedure, request); a.code == "unavailable" {
			return errors.New(a.body)
		}
		return nil
	})
	return a
}

func (c *caller) expect(code string, to *harness.Node, procedure, request string) {
	c.scene.t.Helper()
	a := c.call(to, procedure, request)
	if a.code != code {
		c.scene.t.Fatalf("%s %s at %s: want %s, got %s: %s", procedure, request, to.Name, code, a.code, a.body)
	}
}

func (c *caller) callOnce(to *harness.Node, procedure, request string) answer {
	method := procedures()[procedure]
	streams := method.IsStreamingClient() || method.IsStreamingServer()
	contentType, body := "application/json", []byte(request)
	if streams {
		contentType, body = "application/connect+json", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
	}
	req, err := http.NewRequestWithContext(c.scene.t.Context(), http.MethodPost, "https://"+to.Addr+"/drover.v1."+procedure, bytes.NewReader(body))
	harness.Must(c.scene.t, err)
	req.Header = c.header.Clone()
	req.Header.Set("Content-Type", contentType)

	res, err := (&http.Client{Transport: c.transport, Timeout: harness.Patience}).Do(req)
	if err != nil {
		return answer{hungUpOn, err.Error()}
	}
	defer res.Body.Close()
	if body, err = io.ReadAll(res.Body); err != nil {
		return answer{hungUpOn, err.Error()}
	}

	var end struct{ Error struct{ Code string } }
	switch {
	case res.StatusCode == http.StatusNotFound && !json.Valid(body):
		return answer{noRoute, string(body)}
	case res.StatusCode != http.StatusOK:
		harness.Must(c.scene.t, json.Unmarshal(body, &end.Error))
	case streams:
		harness.Must(c.scene.t, json.Unmarshal(lastMessage(body), &end))
	}
	return answer{cmp.Or(end.Error.Code, ok), string(body)}
}

// lastMessage returns the one that ends a stream. Each follows a byte of flags and its length.
func lastMessage(stream []byte) (message []byte) {
	for len(stream) >= 5 {
		end := 5 + binary.BigEndian.Uint32(stream[1:])
		message, stream = stream[5:end], stream[end:]
	}
	return message
}
