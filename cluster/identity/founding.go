package identity

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

const caFile = "ca.pem"

// File is the name that Init gives to the role's key.
func (r Role) File() string { return string(r) + ".key" }

// Init makes a new cluster's CA and writes its keys into dir: jobtracker.key,
// tasktracker.key, admin.key, and the CA's certificate as ca.pem. It overwrites
// nothing.
func Init(dir string) error {
	for _, name := range []string{Jobtracker.File(), Tasktracker.File(), Admin.File(), caFile} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, and a cluster cannot work without its keys; for a new cluster, name another directory, and for fresh certificates, give --renew", path)
		}
	}
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	return ca.writeKeys(dir)
}

// Renew replaces the files that Init wrote with fresh ones from the same CA, which
// it takes from jobtracker.key, expired or not. Old and new keys work together.
func Renew(dir string) error {
	path := filepath.Join(dir, Jobtracker.File())
	key, err := loadAnyAge(path)
	if err != nil {
		return fmt.Errorf("cannot renew without the cluster's %s: %w", Jobtracker.File(), err)
	}
	ca, err := key.asAuthority()
	if err != nil {
		return fmt.Errorf("cannot renew from %s: %w", path, err)
	}
	if err := ca.certifySelf(key.ca.Subject); err != nil {
		return err
	}
	return ca.writeKeys(dir)
}

func (ca *authority) writeKeys(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	write := func(name string, content []byte, mode os.FileMode) {
		if err == nil {
			err = renameio.WriteFile(filepath.Join(dir, name), content, mode)
		}
	}
	for _, role := range []Role{Jobtracker, Tasktracker, Admin} {
		bundle, failure := ca.issue(role)
		if failure != nil {
			return failure
		}
		write(role.File(), bundle, 0o600)
	}
	if write(caFile, appendBlock(nil, certificateBlock, ca.certificate.Raw), 0o644); err != nil {
		return fmt.Errorf("cannot write the keys: %w; name a directory that you can write to", err)
	}
	return nil
}
