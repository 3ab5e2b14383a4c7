package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

const (
	// Certificates are backdated, so that a machine with a slow clock accepts them.
	backdate = 24 * time.Hour
	lifetime = 10 * 365 * 24 * time.Hour
)

// An authority is a cluster's CA, and the secret that it hands to daemons.
type authority struct {
	certificate *x509.Certificate
	key         privateKey
	gossip      []byte
}

func newAuthority() (*authority, error) {
	key, err := newPrivateKey()
	if err != nil {
		return nil, err
	}
	ca := &authority{key: key, gossip: make([]byte, 32)}
	rand.Read(ca.gossip)
	return ca, ca.certifySelf(pkix.Name{CommonName: "Drover cluster " + rand.Text()[:8]})
}

// asAuthority returns the CA that a jobtracker's key holds.
func (k *Key) asAuthority() (*authority, error) {
	parsed, _ := x509.ParsePKCS8PrivateKey(k.signer) // what does not parse is no key
	signer, ok := parsed.(*ecdsa.PrivateKey)
	if !ok || !signer.PublicKey.Equal(k.ca.PublicKey) {
		return nil, errors.New("the key does not hold the CA's private key, as a whole jobtracker.key does")
	}
	return &authority{certificate: k.ca, key: privateKey{signer, k.signer}, gossip: k.gossip}, nil
}

// certifySelf gives the CA a fresh certificate. It has the same name and key as the earlier one, so keys
// issued under either are valid under both.
func (ca *authority) certifySelf(name pkix.Name) (err error) {
	ca.certificate = &x509.Certificate{Subject: name, KeyUsage: x509.KeyUsageCertSign, BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true}
	ca.certificate, err = ca.sign(ca.certificate, &ca.key.PublicKey)
	return err
}

func (ca *authority) sign(template *x509.Certificate, public *ecdsa.PublicKey) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-backdate), time.Now().Add(lifetime)
	if !template.IsCA && template.NotAfter.After(ca.certificate.NotAfter) {
		template.NotAfter = ca.certificate.NotAfter
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.certificate, public, ca.key.PrivateKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// certify returns the start of a key file, and whose it is.
func (ca *authority) certify(name string, role Role, public *ecdsa.PublicKey) ([]byte, Identity, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, OrganizationalUnit: []string{string(role)}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role.IsDaemon() {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		template.DNSNames = []string{role.ServerName(), AnyDaemon}
	}
	holder, err := ca.sign(template, public)
	if err != nil {
		return nil, Identity{}, err
	}
	return appendBlock(appendBlock(nil, certificateBlock, holder.Raw), certificateBlock, ca.certificate.Raw), identityIn(holder), nil
}

// issue returns the contents of a founding key's file.
func (ca *authority) issue(role Role) ([]byte, error) {
	key, err := newPrivateKey()
	if err != nil {
		return nil, err
	}
	bundle, _, err := ca.certify(string(role), role, &key.PublicKey)
	if err != nil {
		return nil, err
	}
	bundle = appendBlock(bundle, privateKeyBlock, key.encoded)
	if role.IsDaemon() {
		bundle = appendBlock(bundle, gossipBlock, ca.gossip)
	}
	if role == Jobtracker {
		bundle = appendBlock(bundle, signerBlock, ca.key.encoded)
	}
	return bundle, nil
}

func appendBlock(bundle []byte, kind string, content []byte) []byte {
	return append(bundle, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})...)
}

type privateKey struct {
	*ecdsa.PrivateKey
	encoded []byte
}

func newPrivateKey() (k privateKey, err error) {
	if k.PrivateKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err == nil {
		k.encoded, err = x509.MarshalPKCS8PrivateKey(k.PrivateKey)
	}
	return k, err
}
