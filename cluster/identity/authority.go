package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// Certificates are backdated, so that a machine with a slow clock accepts them.
	backdate = 24 * time.Hour
	lifetime = 10 * 365 * 24 * time.Hour

	caFile = "ca.pem"
)

// File is the name that Init gives to the role's key.
func (r Role) File() string { return string(r) + ".key" }

// Init makes a new cluster's CA and writes its keys into dir: jobtracker.key,
// tasktracker.key, admin.key, and the CA's certificate as ca.pem. It overwrites
// nothing.
func Init(dir string) error {
	for _, name := range []string{Jobtracker.File(), Tasktracker.File(), Admin.File(), caFile} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, and a cluster cannot work without its keys; for a new cluster, name another directory", path)
		}
	}
	if err := writeKeys(dir); err != nil {
		return fmt.Errorf("cannot write the keys: %w; name a directory that you can write to", err)
	}
	return nil
}

func writeKeys(dir string) error {
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, role := range []Role{Jobtracker, Tasktracker, Admin} {
		bundle, err := ca.issue(Identity{Name: string(role), Role: role})
		if err != nil {
			return err
		}
		if err := renameio.WriteFile(filepath.Join(dir, role.File()), bundle, 0o600); err != nil {
			return err
		}
	}
	return renameio.WriteFile(filepath.Join(dir, caFile), appendBlock(nil, certificateBlock, ca.certificate.Raw), 0o644)
}

// An authority is a cluster's CA, and the secrets that it hands to daemons.
type authority struct {
	credential
	gossip []byte
}

func newAuthority() (*authority, error) {
	self, err := newCredential(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Drover cluster " + rand.Text()[:8]},
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
	if err != nil {
		return nil, err
	}
	ca := &authority{credential: self, gossip: make([]byte, 32)}
	_, err = rand.Read(ca.gossip)
	return ca, err
}

// issue returns the contents of a key file for id.
func (ca *authority) issue(id Identity) ([]byte, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.Name, OrganizationalUnit: []string{string(id.Role)}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if id.Role.IsDaemon() {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		template.DNSNames = []string{id.Role.ServerName(), AnyDaemon}
	}
	holder, err := newCredential(template, &ca.credential)
	if err != nil {
		return nil, err
	}

	bundle := appendBlock(nil, certificateBlock, holder.certificate.Raw)
	bundle = appendBlock(bundle, certificateBlock, ca.certificate.Raw)
	bundle = appendBlock(bundle, privateKeyBlock, holder.encodedKey)
	if id.Role.IsDaemon() {
		bundle = appendBlock(bundle, gossipBlock, ca.gossip)
	}
	if id.Role == Jobtracker {
		bundle = appendBlock(bundle, signerBlock, ca.encodedKey)
	}
	return bundle, nil
}

func appendBlock(bundle []byte, kind string, content []byte) []byte {
	return append(bundle, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})...)
}

// A credential is a certificate with its private key.
type credential struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	encodedKey  []byte
}

// newCredential has signer certify a new key. With no signer, the key signs for
// itself.
func newCredential(template *x509.Certificate, signer *credential) (c credential, err error) {
	if c.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return c, err
	}
	if c.encodedKey, err = x509.MarshalPKCS8PrivateKey(c.key); err != nil {
		return c, err
	}
	if signer == nil {
		signer = &credential{certificate: template, key: c.key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdate), time.Now().Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, c.key.Public(), signer.key)
	if err != nil {
		return c, err
	}
	c.certificate, err = x509.ParseCertificate(der)
	return c, err
}
