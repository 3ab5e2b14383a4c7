// Package hadoopxml reads Hadoop's configuration files, such as core-site.xml.
package hadoopxml

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
)

const maxFileBytes = 8 << 20

// An element is a <configuration>, a <property>, an <xi:include> or its <xi:fallback>.
type element struct {
	XMLName xml.Name
	Name    string `xml:"name"`
	Value   string `xml:"value"`
	// Hadoop 3 also takes <property name="k" value="v"/>.
	ShortName  string    `xml:"name,attr"`
	ShortValue string    `xml:"value,attr"`
	Href       string    `xml:"href,attr"`
	Fallback   *element  `xml:"fallback"`
	Children   []element `xml:",any"`
}

// Read calls add for each property of a file, and of the local files that it includes, in their order.
// The error is fs.ErrNotExist only if the file itself is missing.
func Read(path string, add func(name, value string)) error {
	return reader{add: add}.read(path)
}

type reader struct {
	add   func(name, value string)
	files []string // those that are being read, each of which includes the next
}

func (r reader) read(path string) error {
	if slices.Contains(r.files, path) {
		return errors.New("it includes itself: remove that <xi:include>")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var root element
	err = xml.NewDecoder(io.LimitReader(file, maxFileBytes)).Decode(&root)
	if name := root.XMLName.Local; err == nil && name != "configuration" && name != "property" {
		err = fmt.Errorf("it begins with <%s>", name)
	}
	if err != nil {
		return fmt.Errorf("%w: give a <configuration> of <property> elements, of up to %d MiB", err, maxFileBytes>>20)
	}
	r.files = append(r.files, path)
	return r.visit(root)
}

func (r reader) visit(e element) error {
	switch e.XMLName.Local {
	case "property":
		r.add(cmp.Or(e.Name, e.ShortName), cmp.Or(e.Value, e.ShortValue))
	case "include":
		if err := r.include(e); err != nil {
			return fmt.Errorf("it includes %s: %s", e.Href, err.Error())
		}
	case "configuration", "fallback":
		for _, child := range e.Children {
			if err := r.visit(child); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r reader) include(e element) error {
	path := e.Href
	if u, err := url.Parse(path); err == nil && u.Scheme == "file" {
		path = u.Path
	} else if err == nil && u.Scheme != "" {
		return errors.New("that is no local file: include a copy of it")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(r.files[len(r.files)-1]), path)
	}
	err := r.read(path)
	if e.Fallback != nil && errors.As(err, new(*os.PathError)) {
		return r.visit(*e.Fallback)
	}
	return err
}
