package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An Application is a new key that waits to be certified. Its private half stays
// with whoever made it.
type Application struct {
	// PublicKey is what to give to Certify.
	PublicKey []byte
	key       privateKey
}

// Apply makes an Application.
func Apply() (*Application, error) {
	key, err := newPrivateKey()
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	return &Application{public, key}, err
}

// KeyFile returns the contents of the key's file, given what Certify returned.
func (a *Application) KeyFile(certificates []byte) []byte {
	return appendBlock(slices.Clone(certificates), privateKeyBlock, a.key.encoded)
}

var userName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`) })

// Certify vouches for a person's public key. k must be a jobtracker's.
func (k *Key) Certify(name string, role Role, publicKey []byte) (certificates []byte, id Identity, err error) {
	parsed, _ := x509.ParsePKIXPublicKey(publicKey) // what does not parse is no key
	public, ok := parsed.(*ecdsa.PublicKey)
	switch asRole := Role(strings.ToLower(name)); {
	case !userName().MatchString(name):
		return nil, id, fmt.Errorf("%.80q is not a usable user name: use up to 64 letters, digits, '.', '_', '@' and '-', starting with a letter or digit", name)
	case asRole == Admin || asRole.IsDaemon():
		return nil, id, fmt.Errorf("%s is the name of a key that `drover init` wrote; choose another", asRole)
	case role != Viewer && role != User && role != Admin:
		return nil, id, fmt.Errorf("%.80q is not a role for a person: give viewer, user or admin", role)
	case !ok || public.Curve != elliptic.P256():
		return nil, id, errors.New("the public key is not an ECDSA P-256 key in PKIX DER")
	}
	ca, err := k.asAuthority()
	if err != nil {
		return nil, id, err
	}
	return ca.certify(name, role, public)
}
