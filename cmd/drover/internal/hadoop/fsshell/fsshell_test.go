package fsshell

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// A session runs commands in which @ stands for a directory in some store, from a new
// working directory.
type session struct {
	*testing.T
	dir   string
	stdin string
}

func newSession(t *testing.T, kind string) *session {
	t.Chdir(t.TempDir())
	dir := os.Getenv("DROVER_TEST_" + strings.ToUpper(kind))
	if kind == "file" {
		dir = "file://" + t.TempDir()
	} else if dir == "" {
		t.Skip("make test-services starts a server")
	}
	t.Setenv("HADOOP_CONF_DIR", "")
	s := &session{T: t, dir: dir + "/" + rand.Text() + "/50% #1"}
	s.ok("-mkdir -p @", "")
	return s
}

func eachStore(t *testing.T, test func(*session)) {
	for _, kind := range []string{"file", "hdfs", "s3"} {
		t.Run(kind, func(t *testing.T) { test(newSession(t, kind)) })
	}
}

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *session) run(line string) (code int, stdout, stderr string) {
	args := strings.Split(line, " ")
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "@", s.dir)
	}
	out, err := os.CreateTemp(s.TempDir(), "")
	s.must(err)
	defer out.Close()
	var messages strings.Builder
	code = Run(s.Context(), args, strings.NewReader(s.stdin), out, &messages)
	results, err := os.ReadFile(out.Name())
	s.must(err)
	return code, strings.ReplaceAll(string(results), s.dir, "@"), strings.ReplaceAll(messages.String(), s.dir, "@")
}

func (s *session) want(line string, wantCode int, wantOut, wantErr string) {
	s.Helper()
	if code, stdout, stderr := s.run(line); code != wantCode || stdout != wantOut || stderr != wantErr {
		s.Errorf("%s\n got %d %q %q\nwant %d %q %q", line, code, stdout, stderr, wantCode, wantOut, wantErr)
	}
}

func (s *session) ok(line, stdout string) { s.Helper(); s.want(line, 0, stdout, "") }

func (s *session) fails(line, message string) { s.Helper(); s.want(line, 1, "", message+"\n") }

func (s *session) put(name, text string) {
	s.Helper()
	s.stdin = text
	s.ok("-put - "+name, "")
}

func TestCopying(t *testing.T) {
	eachStore(t, func(s *session) {
		s.ok("-mkdir -p local/sub local/empty", "")
		s.put("local/a", "a\n")
		s.put("local/sub/b", "b\n")
		s.must(os.WriteFile("odd[1]", []byte("odd\n"), 0o600))
		s.ok("-put local odd[1] @", "")
		s.ok("-ls -R -C @", "@/local\n@/local/a\n@/local/empty\n@/local/sub\n@/local/sub/b\n@/odd[1]\n")
		s.fails("-copyFromLocal odd[1] @/local/a", "copyFromLocal: `@/local/a': File exists")
		s.fails("-put - @/local/a", "put: `@/local/a': File exists")
		s.ok("-put -f odd[1] @/local/a", "")
		s.want("-cat @/local/{a,sub/b} @/local", 1, "odd\nb\n", "cat: `@/local': Is a directory\n")

		s.ok("-cp @/local @/copy", "")
		s.fails("-cp @/copy @/copy/sub", "cp: `@/copy' to `@/copy/sub/copy': is a subdirectory of itself")
		s.fails("-cp @/*/a @/new", "cp: `@/new': No such file or directory")
		s.fails("-cp @/copy/a @/gone @/new", "cp: `@/gone': No such file or directory\ncp: `@/new': No such file or directory")
		s.fails("-cp @/*/a @/odd*", "cp: `@/odd[1]': Is not a directory")
		s.fails("-cp @/odd* @/*/a", "cp: `@/*/a': Too many matches")
		s.fails("-mv @/copy/a @/local", "mv: `@/local/a': File exists")
		s.ok("-mv @/copy/sub/b @/copy", "")
		s.ok("-mv @/copy @/moved", "")
		s.ok("-get @/moved", "")
		s.ok("-cat moved/a moved/b", "odd\nb\n")
		s.fails("-copyToLocal @/moved/a moved", "copyToLocal: `moved/a': File exists")

		s.ok("-getmerge -nl @/moved merged", "")
		s.fails("-getmerge @/moved/a @/gone merged", "getmerge: `@/gone': No such file or directory")
		s.ok("-cat merged", "odd\n\nb\n\n")
		if !strings.HasPrefix(s.dir, "file:") {
			s.fails("-mv @/moved here", "mv: `@/moved': Does not match target filesystem")
		}
		if !strings.HasPrefix(s.dir, "s3:") {
			s.fails("-put merged @/no/parent", "put: `@/no/parent': No such file or directory")
			s.fails("-put merged @/no/", "put: `@/no/': No such file or directory")
			s.fails("-mkdir @/no/parent", "mkdir: `@/no/parent': No such file or directory")
		}
	})
}

func TestLookingAndRemoving(t *testing.T) {
	eachStore(t, func(s *session) {
		s.ok("-mkdir @/d @/empty", "")
		s.fails("-mkdir @/d", "mkdir: `@/d': File exists")
		big := "<" + strings.Repeat("x", 1498) + ">"
		s.put("@/d/big", big)
		s.ok("-touchz @/zero", "")
		s.fails("-mkdir -p @/zero", "mkdir: `@/zero': Is not a directory")
		s.fails("-touchz @/d/big @/d", "touchz: `@/d/big': Not a zero-length file\ntouchz: `@/d': Is a directory")

		const when = ` \d{4}-\d\d-\d\d \d\d:\d\d `
		listing := regexp.MustCompile(`^Found 1 items\n-rw[-rw]{7}   1 \S+ \S+       1500` + when + "@/d/big\n$")
		if _, got, _ := s.run("-ls @/d/ @/empty"); !listing.MatchString(got) {
			s.Errorf("-ls gave %q", got)
		}
		if _, got, _ := s.run("-ls -d @/d"); !regexp.MustCompile(`^drwx[-rwx]{6}   - \S+ \S+ +0` + when + "@/d\n$").MatchString(got) {
			s.Errorf("-ls -d gave %q", got)
		}
		s.fails("-ls @/gone*", "ls: `@/gone*': No such file or directory")
		s.want("-lsr -C @/d", 0, "@/d/big\n", "lsr: DEPRECATED: Please use 'ls -R' instead.\n")
		s.ok("-du -h @", "1.5 K  @/d\n0      @/empty\n0      @/zero\n")
		s.ok("-du -s @", "1500  @\n")
		s.ok("-head @/d/big", big[:1024])
		s.ok("-tail @/d/big", big[476:])
		for test, code := range map[string]int{
			"-e @/d": 0, "-e @/gone": 1, "-d @/d": 0, "-d @/zero": 1, "-f @/zero": 0, "-f @/d": 1, "-f @/gone": 1,
			"-s @/d/*": 0, "-s @/zero": 1, "-z @/zero": 0, "-z @/d/big": 1, "-z @/gone": 1,
		} {
			s.want("-test "+test, code, "", "")
		}

		s.fails("-rmdir @/d @/zero @/empty", "rmdir: `@/d': Directory is not empty\nrmdir: `@/zero': Is not a directory")
		s.want("-rm -skipTrash @/gone @/*", 1, "Deleted @/zero\n", "rm: `@/gone': No such file or directory\nrm: `@/d': Is a directory\n")
		s.ok("-rm -R -f -skipTrash @/d @/gone", "Deleted @/d\n")
		s.ok("-ls @", "")
	})
}

func TestDefaultStore(t *testing.T) {
	s := newSession(t, "hdfs")
	store := typedStore().FindString(s.dir)
	name := strings.TrimPrefix(s.dir, store)
	s.ok("-touchz @/f", "")
	for _, generic := range [][]string{{"-fs", store}, {"-D", "fs.defaultFS=" + store}, {"-Dfs.default.name=" + store}} {
		var out bytes.Buffer
		code := Run(t.Context(), append(generic, "-ls", "-C", name, "hdfs://"+name), nil, &out, &out)
		if want := name + "/f\nhdfs://" + name + "/f\n"; code != 0 || out.String() != want {
			t.Errorf("%q: got %d %q, want %q", generic, code, &out, want)
		}
	}
}

func TestText(t *testing.T) {
	s := newSession(t, "file")
	compress := func(writer func(io.Writer) io.WriteCloser) string {
		var packed strings.Builder
		w := writer(&packed)
		_, err := io.WriteString(w, "text\n")
		s.must(errors.Join(err, w.Close()))
		return packed.String()
	}
	gzipped := compress(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	s.put("a", gzipped+gzipped)
	s.put("b.deflate", compress(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }))
	s.put("c", "x")
	s.ok("-text *", "text\ntext\ntext\nx")
	s.put("cut.gz", gzipped[:11])
	s.want("-text cut.gz c", 1, "x", "text: `cut.gz': it is not a whole gzip file: unexpected EOF\n")
	s.put("d.snappy", "x")
	s.fails("-text d.snappy", "text: `d.snappy': it is in the Snappy format, which Drover does not read: store it as text, plain or with gzip, zstd, xz or bzip2")
}

func TestEncryptionInS3IsNotIgnored(t *testing.T) {
	s := newSession(t, "s3")
	s.put("@/f", "plain")
	for _, command := range []string{"-put - @/g", "-cp @/f @/g", "-mv @/f @/g", "-D fs.trash.interval=1 -rm @/f", "-D fs.s3a.encryption.algorithm=CSE-KMS -cat @/f"} {
		if code, _, stderr := s.run("-D fs.s3a.encryption.algorithm=SSE-KMS " + command); code != 1 || !strings.Contains(stderr, "fs.s3a.encryption.algorithm is not supported") {
			t.Errorf("%s: got %d %q", command, code, stderr)
		}
	}
	s.ok("-D fs.s3a.encryption.algorithm=SSE-KMS -ls -C @", "@/f\n")
	s.ok("-D fs.s3a.encryption.algorithm=SSE-KMS -cat @/f", "plain")
}

func TestTrash(t *testing.T) {
	s, home := newSession(t, "file"), t.TempDir()
	t.Setenv("HOME", home)
	for _, text := range []string{"1", "2"} {
		s.put("@/f", text)
		if code, stdout, stderr := s.run("-D fs.trash.interval=60 -rm @/f"); code != 0 || !strings.HasPrefix(stdout, "Moved: ") {
			t.Fatalf("got %d %q %q", code, stdout, stderr)
		}
	}
	s.dir = filepath.Join(home, ".Trash/Current", strings.TrimPrefix(s.dir, "file://"))
	s.ok("-cat @/f*", "12")
	if info, err := os.Stat(home + "/.Trash"); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the trash is %v, %v", info, err)
	}
	s.ok("-D fs.trash.interval=60 -rm @/f", "Deleted @/f\n")
}

func TestTrashTakesAPathWhoseFolderIsThereAsAFileOrALink(t *testing.T) {
	s, home, elsewhere := newSession(t, "file"), t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	dir := strings.TrimPrefix(s.dir, "file://")
	s.put("@/file", "")
	s.must(os.Symlink(elsewhere, dir+"/link"))
	trash := func(name string) {
		if code, stdout, stderr := s.run("-D fs.trash.interval=60 -rm -r @/" + name); code != 0 {
			t.Errorf("%s: got %d %q %q", name, code, stdout, stderr)
		}
	}
	for _, name := range []string{"file", "link"} {
		trash(name)
		s.ok("-mkdir @/"+name, "")
		s.put("@/"+name+"/f", name)
		trash(name + "/f")
	}
	s.dir = filepath.Join(home, ".Trash/Current", dir)
	s.ok("-cat @/file?*/f @/link?*/f", "filelink")
}

func TestExpungeKeepsWhatIsWithinTheInterval(t *testing.T) {
	s := newSession(t, "file")
	t.Setenv("HOME", strings.TrimPrefix(s.dir, "file://"))
	s.ok("-expunge", "")
	for _, folder := range []string{"200102030405", "200102030405-1", "photos"} {
		s.ok("-mkdir -p @/.Trash/"+folder, "")
		s.put("@/.Trash/"+folder+"/f", folder)
	}
	for range 2 {
		s.ok("-mkdir @/.Trash/Current", "")
		s.put("@/.Trash/Current/f", "new ")
		s.ok("-D fs.trash.interval=1440 -expunge", "")
	}
	s.ok("-cat @/.Trash/*/f", "new new photos")
	s.want("-test -e @/.Trash/Current", 1, "", "")
	s.ok("-expunge", "")
	s.ok("-ls -C @/.Trash", "@/.Trash/photos\n")
}

func TestTrashThatOnlyTheNamenodeHas(t *testing.T) {
	s := newSession(t, "hdfs")
	s.put("@/f", "precious")
	code, stdout, stderr := s.run("-rm @/f")
	_, trashed, moved := strings.Cut(stdout, "to trash at: ")
	if code != 0 || !moved {
		t.Fatalf("got %d %q %q", code, stdout, stderr)
	}
	s.dir = strings.TrimSpace(trashed)
	s.ok("-cat @", "precious")
}

func TestTrashIsFoundUnderAPaddedName(t *testing.T) {
	s, conf := newSession(t, "file"), t.TempDir()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("HADOOP_CONF_DIR", conf)
	const site = "<configuration><property><name>\n  fs.trash.interval\n</name><value>60</value></property></configuration>"
	s.must(os.WriteFile(conf+"/core-site.xml", []byte(site), 0o600))
	s.put("@/f", "precious")
	if code, stdout, stderr := s.run("-rm @/f"); code != 0 || !strings.HasPrefix(stdout, "Moved: ") {
		t.Errorf("got %d %q %q", code, stdout, stderr)
	}
}

func TestPipeIsWrittenToAndNotReplaced(t *testing.T) {
	s := newSession(t, "file")
	s.put("@/part", "text")
	s.must(syscall.Mkfifo("pipe", 0o600))
	pipe, err := os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	s.must(err)
	defer pipe.Close()
	s.ok("-getmerge @ pipe", "")
	if got, err := io.ReadAll(pipe); err != nil || string(got) != "text" {
		t.Errorf("the pipe gave %q, %v", got, err)
	}
}

func TestNamesStayText(t *testing.T) {
	s := newSession(t, "file")
	s.put("a\x1bc", "")
	s.ok("-ls -C", "a\x1bc\n")
	s.fails("-cat b\x1b", "cat: `b\\x1b': No such file or directory")

	screen, terminal, err := pty.Open()
	s.must(err)
	defer screen.Close()
	defer terminal.Close()
	Run(t.Context(), []string{"-ls", "-C"}, nil, terminal, terminal)
	_, err = terminal.WriteString("\n") // so that there is a line to read, whatever happened
	s.must(err)
	if got, err := bufio.NewReader(screen).ReadString('\n'); err != nil || strings.TrimSpace(got) != `a\x1bc` {
		t.Errorf("the terminal got %q, %v", got, err)
	}
}

func TestUsage(t *testing.T) {
	s := newSession(t, "file")
	for line, want := range map[string]string{
		"-chmod 600 x": "-chmod: Unknown command", "ls": "ls: Unknown command", "-conf x -ls": "-conf: Unknown command",
		"-put -p a b": "-put: Illegal option -p", "-cat": "-cat: Not enough arguments: expected 1 but got 0",
		"-tail a b": "-tail: Too many arguments: expected 1 but got 2", "-test x": "-test: No test flag given",
		"-D": "-D: it needs a value", "-D secret -ls": "-D: write -D key=value", "-Da=b": "fs: name a command",
	} {
		if code, _, stderr := s.run(line); code != 255 || !strings.HasPrefix(stderr, want+"\nUsage: hadoop fs") {
			t.Errorf("%s: got %d %q, want %q", line, code, stderr, want)
		}
	}
}

func TestSizes(t *testing.T) {
	s := &shell{options: map[string]bool{"-h": true}}
	for size, want := range map[int64]string{1023: "1023", 1024: "1 K", 1025: "1.0 K", 1280: "1.3 K", 1<<20 - 1: "1.0 M", 3 << 30: "3 G", 1<<63 - 1: "8.0 E"} {
		if got := s.size(size); got != want {
			t.Errorf("%d is %q, want %q", size, got, want)
		}
	}
}
