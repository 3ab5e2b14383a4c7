package identity

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// The PEM blocks of a key file, in order. Drover's own have types that other
// programs skip.
const (
	certificateBlock = "CERTIFICATE" // the holder's, then the CA's
	privateKeyBlock  = "PRIVATE KEY"
	gossipBlock      = "DROVER GOSSIP SECRET"
	signerBlock      = "DROVER CA SECRET"
)

const maxKeyFileBytes = 64 << 10

// A Key proves one identity to its cluster, and recognises the cluster's others.
type Key struct {
	certificate tls.Certificate
	ca          *x509.Certificate
	roots       *x509.CertPool
	gossip      []byte
	signer      []byte // a jobtracker's has the CA's private key
}

// Load reads a key file.
func Load(path string) (*Key, error) {
	key, err := loadAnyAge(path)
	if err == nil && time.Now().After(key.Expires()) {
		return nil, fmt.Errorf("the key %s expired on %s; %s", path, key.Expires().Format(time.DateOnly), key.Identity().HowToRenew())
	}
	return key, err
}

// HowToRenew tells the holder of a key how to get a fresh one.
func (id Identity) HowToRenew() string {
	if id.IsFounding() {
		return fmt.Sprintf("run `drover init DIR --renew` where the keys were made, and use the new %s", id.Role.File())
	}
	return fmt.Sprintf("have an admin run `drover user revoke %s` and then `drover user add %[1]s`", id.Name)
}

func loadAnyAge(path string) (*Key, error) {
	bundle, err := readSmallFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key: %w; `drover init DIR` makes a cluster's keys", err)
	}
	key, err := parse(bundle)
	if err != nil {
		return nil, fmt.Errorf("%s is not a usable key: %w; give a .key file that `drover init` or `drover user add` wrote", path, err)
	}
	return key, nil
}

func readSmallFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxKeyFileBytes))
}

func parse(bundle []byte) (*Key, error) {
	bundle = bytes.TrimPrefix(bundle, []byte("\ufeff")) // as Notepad saves it
	blocks := map[string][][]byte{}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		blocks[block.Type] = append(blocks[block.Type], block.Bytes)
	}
	if len(blocks[certificateBlock]) != 2 || len(blocks[privateKeyBlock]) != 1 {
		return nil, errors.New("it does not hold a certificate, its private key and the cluster's CA")
	}
	certificate, err := tls.X509KeyPair(bundle, bundle)
	if err != nil {
		return nil, err
	}
	ca, err := x509.ParseCertificate(certificate.Certificate[1])
	if err != nil {
		return nil, err
	}
	certificate.Certificate = certificate.Certificate[:1] // peers have the CA already

	key := &Key{certificate: certificate, ca: ca, roots: x509.NewCertPool()}
	key.roots.AddCert(ca)
	if len(blocks[signerBlock]) == 1 {
		key.signer = blocks[signerBlock][0]
	}
	if key.Identity().Role.IsDaemon() {
		if len(blocks[gossipBlock]) != 1 {
			return nil, errors.New("it lacks the gossip secret")
		}
		key.gossip = blocks[gossipBlock][0]
	}
	return key, nil
}

// Identity returns whose key this is.
func (k *Key) Identity() Identity { return identityIn(k.certificate.Leaf) }

// Expires is when the key, or its copy of the CA's certificate, ceases to be good.
func (k *Key) Expires() time.Time {
	return slices.MinFunc([]time.Time{k.certificate.Leaf.NotAfter, k.ca.NotAfter}, time.Time.Compare)
}

// Authority is the same for all keys of one `drover init`, renewed or not.
func (k *Key) Authority() []byte { return []byte(fingerprint(k.ca)) }

// GossipSecret returns the key that encrypts gossip, or nil if k is no daemon's.
func (k *Key) GossipSecret() []byte { return k.gossip }

// ServerTLS configures a server that admits only this cluster's keys.
func (k *Key) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.certificate},
		ClientCAs:    k.roots,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		// A resumed session would skip the certificate's verification.
		SessionTicketsDisabled: true,
	}
}

// ClientTLS configures a client that talks only to this cluster's daemons.
// serverName is a Role's ServerName, or AnyDaemon.
func (k *Key) ClientTLS(serverName string) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.certificate},
		RootCAs:      k.roots,
		ServerName:   serverName,
	}
}

// IsForeign reports whether a connection failed because the server's key is not
// from the same cluster as ours.
func IsForeign(err error) bool {
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	return unknown
}

// ExpiredOn returns when the server's key expired, if that is why a connection failed.
func ExpiredOn(err error) (time.Time, bool) {
	invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
	if !ok || invalid.Reason != x509.Expired || time.Now().Before(invalid.Cert.NotAfter) {
		return time.Time{}, false
	}
	return invalid.Cert.NotAfter, true
}
