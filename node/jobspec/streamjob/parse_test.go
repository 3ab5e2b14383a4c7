package streamjob

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// inFolder makes a working directory with these files.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("HADOOP_CONF_DIR", "")
	for name, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

// line splits at spaces, and adds the options that every job needs if they are missing.
func line(text string) []string {
	args := strings.Fields(text)
	for _, needed := range [][]string{{"-input", "in"}, {"-output", "out"}, {"-mapper", "cat"}} {
		if !slices.Contains(args, needed[0]) {
			args = append(args, needed...)
		}
	}
	return args
}

func parse(t *testing.T, text string) *Command {
	t.Helper()
	c, err := Parse(line(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return c
}

func TestWhichSettingWins(t *testing.T) {
	inFolder(t, map[string]string{"a.xml": `<?xml version="1.0"?><configuration>
		<property><name> k </name><value>file</value></property><property><name>j</name><value>a &amp; b</value></property>
		<property name="short" value="form"/></configuration>`})
	for _, tc := range []struct{ line, key, want string }{
		{"-D mapred.job.name=old -Dmapreduce.job.name=new", "mapred.job.name", "new"},
		{"-D mapreduce.job.name=new -jobconf mapred.job.name=old", "mapreduce.job.name", "old"},
		{"-D k=line -conf a.xml", "k", "line"},
		{"-conf a.xml -D k=", "k", ""},
		{"-conf a.xml", "j", "a & b"},
		{"-conf a.xml", "short", "form"},
		{"-numReduceTasks 2 -D mapred.reduce.tasks=5", jobconf.Reduces, "2"},
		{"-numReduceTasks 2 -reducer NONE", jobconf.Reduces, "0"},
		{"-numReduceTasks 2 -numReduceTasks 3", jobconf.Reduces, "2"},
		{"-D mapred.input.format.class=KeyValueTextInputFormat", jobconf.InputFormat, jobconf.TextInputFormat},
		{"-io keyonlytext -D stream.map.output=text", "stream.map.output", "keyonlytext"},
		{"-D k=${a}/${mapred.reduce.tasks} -D a=<${b}> -D b=x=y -numReduceTasks 3", "k", "<x=y>/3"},
		{"-D k=${a}${none}${a} -D a=1", "k", "1${none}${a}"},
		{"-D k=x${k}", "k", "x${k}"},
		{"-fs hdfs://127.0.0.1:1 -D d=/data -input ${d}/a,s3a://bucket/{b,c} file:/e", "mapred.input.dir", "hdfs://127.0.0.1:1/data/a,s3://bucket/{b,c},file:/e"},
	} {
		if got := jobconf.Parse(parse(t, tc.line).spec.MapReduce.Settings).Get(tc.key); got != tc.want {
			t.Errorf("%s: %s is %q, want %q", tc.line, tc.key, got, tc.want)
		}
	}
}

func TestTypedFields(t *testing.T) {
	inFolder(t, map[string]string{"bin/my.Script": ""})
	for text, want := range map[string]string{
		"": `streamjob ["cat"] [] [] false, 1 reduces, retries 3 3, tolerating 0 0`,
		"-D mapred.job.name=a\x1bb -D mapred.map.max.attempts=1 -D mapreduce.reduce.maxattempts=9 -D mapred.max.map.failures.percent=5 " +
			"-D mapred.max.reduce.failures.percent=6": `a b ["cat"] [] [] false, 1 reduces, retries 0 8, tolerating 5 6`,
		"-reducer Aggregate -combiner sum":                                               `streamjob ["cat"] [] [] true, 1 reduces, retries 3 3, tolerating 0 0`,
		"-reducer com.example.Unused -numReduceTasks 0":                                  `streamjob ["cat"] [] [] false, 0 reduces, retries 3 3, tolerating 0 0`,
		"-mapper map.R -combiner my.Script -reducer ./bin/my.Script -file bin/my.Script": `streamjob ["map.R"] ["my.Script"] ["my.Script"] false, 1 reduces, retries 3 3, tolerating 0 0`,
	} {
		spec := parse(t, text).spec
		mr := spec.MapReduce
		got := fmt.Sprintf("%s %q %q %q %t, %d reduces, retries %d %d, tolerating %d %d",
			spec.Name, mr.Mapper, mr.Combiner, mr.Reducer, mr.Aggregate, mr.Reduces, spec.Retries, mr.ReduceRetries, mr.MapFailuresPercent, mr.ReduceFailuresPercent)
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestSplitCommand(t *testing.T) {
	for command, want := range map[string]string{
		`  a  'b c' "d 'e'"`: `["a" "b c" "d 'e'"]`,
		`--opt='m n'o ''`:    `["--opt=" "m n" "o"]`,
		"k\\ l t\tu 'open ":  `["k\\" "l" "t\tu" "open "]`,
	} {
		if got := fmt.Sprintf("%q", splitCommand(command)); got != want {
			t.Errorf("%s splits into %s, want %s", command, got, want)
		}
	}
}

func TestBadUsageIsNamed(t *testing.T) {
	inFolder(t, map[string]string{"broken.xml": "<configuration><property>"})
	for text, want := range map[string]string{
		"-maper cat":                             "did you mean -mapper",
		"-reducer wc -l":                         `unknown option "-l"`,
		"-reducer python3 sum.py":                `unexpected argument "sum.py"`,
		"-reducer -lazyOutput":                   "-reducer lacks its value",
		"-reducer ''":                            "names no program",
		"-D lonely":                              "KEY=VALUE",
		"-cmdenv LONELY":                         "KEY=VALUE",
		"-input a,,b":                            "stray comma",
		"-input ftp://127.0.0.1/a":               "ftp",
		"-numReduceTasks -1":                     `"-1"`,
		"-D mapred.map.max.attempts=0":           "mapred.map.max.attempts",
		"-D mapred.max.split.size=64m":           `"64m"`,
		"-D mapred.input.dir.recursive=yes":      "true or false",
		"-D a=${b} -D b=${a}":                    "circle",
		"-conf broken.xml":                       "broken.xml",
		"-tokenCacheFile t":                      "-tokenCacheFile",
		"-mapper com.example.Tokenizer":          "com.example.Tokenizer",
		"-reducer com.example.WC":                "com.example.WC",
		"-combiner com.example.Sum":              "com.example.Sum",
		"-io typedbytes":                         "typedbytes",
		"-inputreader StreamXmlRecordReader,a=b": "StreamXmlRecordReader",
		"-lazyOutput -outputformat my.Format":    "my.Format",
		"-D fs.s3a.bucket.bb1.secret.key=hush -input s3://bb1": "fs.s3a.bucket.bb1.secret.key",
		"-D a.password=hush -input ${a.password}":              "secret",
		"-D a.password=hush -D mapred.job.name=${a.password}":  "secret",
		"-lazyOutput fs.s3a.secret.key=hush":                   "-D before",
		"-mapper org.apache.hadoop.mapred.lib.IdentityMapper":  "-mapper cat",
	} {
		_, err := Parse(line(text))
		if err == nil || errors.Is(err, ErrInput) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want bad usage that says %s", text, err, want)
		}
	}
}

func TestIdleOptionsAreWarnedOf(t *testing.T) {
	inFolder(t, nil)
	var got []string
	for _, warning := range parse(t, "-libjars a.jar -jt x -mapdebug d -reducer a -reducer b -D mapred.map.output.compression.codec=a.Snappy").Warnings {
		got = append(got, strings.Fields(warning)[0])
	}
	if diff := cmp.Diff([]string{"-libjars", "-jt", "-mapdebug", "-reducer", "mapreduce.map.output.compress.codec"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestShippedFilesAreExecutable(t *testing.T) {
	inFolder(t, map[string]string{"in": "", "map.py": "", "lib/sub/tool": ""})
	job, err := parse(t, "-file map.py -files lib").Job(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]int64{}
	shipped := slices.IndexFunc(job.Chunks, func(c *model.Chunk) bool { return bytes.Equal(c.Ref().Digest, job.Spec.Files[0].Digest) })
	archive := tar.NewReader(bytes.NewReader(job.Chunks[shipped].Data))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		got[header.Name] = header.Mode
	}
	if diff := cmp.Diff(map[string]int64{"lib": 0o755, "lib/sub": 0o755, "lib/sub/tool": 0o755, "map.py": 0o755}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCredentialsAreSecrets(t *testing.T) {
	inFolder(t, nil)
	c := parse(t, "-D fs.s3n.awsAccessKeyId=hush1 -D fs.s3a.secret.key=hush2 -D db.password=hush3 -D db.url=db?${db.pw} -D db.pw=${db.password} "+
		"-cmdenv PW=${db.password} -cmdenv OPEN=${fs.s3a.endpoint} -D fs.s3a.endpoint=127.0.0.1:1 -D fs.s3a.connection.ssl.enabled=false -D fs.s3a.endpoint.region=r")
	for _, tc := range []struct{ got, want string }{
		{fmt.Sprintf("%s", c.spec.Secrets), "[AWS_ACCESS_KEY_ID=hush1 AWS_SECRET_ACCESS_KEY=hush2 PW=hush3 db_password=hush3 db_pw=hush3 db_url=db?hush3 " +
			"fs_s3a_secret_key=hush2 fs_s3n_awsAccessKeyId=hush1]"},
		{fmt.Sprintf("%s", c.spec.Env), "[AWS_SESSION_TOKEN= AWS_ENDPOINT_URL=http://127.0.0.1:1 AWS_REGION=r OPEN=127.0.0.1:1]"},
		{fmt.Sprint(c.StorageEnv), "[AWS_ACCESS_KEY_ID=hush1 AWS_SECRET_ACCESS_KEY=hush2 AWS_SESSION_TOKEN= AWS_ENDPOINT_URL_S3=http://127.0.0.1:1 AWS_REGION=r]"},
	} {
		if tc.got != tc.want {
			t.Errorf(" got %s\nwant %s", tc.got, tc.want)
		}
	}
	if kept := c.spec.WithoutSecrets().String(); strings.Contains(kept, "hush") {
		t.Errorf("a secret would enter the history: %s", kept)
	}
}
