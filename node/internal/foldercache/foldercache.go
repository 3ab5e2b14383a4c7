// Package foldercache keeps a daemon's storage folders open, so that its calls reuse their connections.
package foldercache

import (
	"errors"
	"sync"

	"github.com/drover/drover/node/storage"
)

// A Cache holds one open folder for each URL. The zero value is empty. It is safe for concurrent use.
type Cache struct {
	mu      sync.Mutex
	folders map[string]*storage.Folder
}

// Open returns the folder at a URL. The caller must not close it.
func (c *Cache) Open(url string) (*storage.Folder, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if folder := c.folders[url]; folder != nil {
		return folder, nil
	}
	folder, err := storage.Open(url)
	if err != nil {
		return nil, err
	}
	if c.folders == nil {
		c.folders = map[string]*storage.Folder{}
	}
	c.folders[url] = folder
	return folder, nil
}

// Close closes the folders, which ends the calls in progress.
func (c *Cache) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, folder := range c.folders {
		err = errors.Join(err, folder.Close())
	}
	return err
}
