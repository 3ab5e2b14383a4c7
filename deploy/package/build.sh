#!/bin/sh
# Usage, from the top of the checkout: build.sh VERSION FOLDER OS/ARCH...
# Writes an archive for each platform, a .deb for each Linux one, and checksums.txt.
# They replace the files of the last build in FOLDER.
set -eu
umask 022

refuse() {
	echo "make dist: $*" >&2
	exit 2
}

[ $# -ge 3 ] || refuse "no platform was given; try PLATFORMS=linux/amd64"
version=$1 out=$2
shift 2
case $version in
'' | [!0-9]* | *[!0-9A-Za-z.+-]*) refuse "VERSION '$version' must begin with a digit, and hold only letters, digits and .+-" ;;
esac
[ -n "$out" ] || refuse "DIST is empty; give a folder"
for platform; do
	case $platform in
	linux/amd64 | linux/arm64 | darwin/amd64 | darwin/arm64) ;;
	*) refuse "cannot build for '$platform'; give PLATFORMS as linux/ or darwin/, then amd64 or arm64, with spaces between" ;;
	esac
done

go=${GO:-go} top=$PWD
export CGO_ENABLED=0
unset GOOS GOARCH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

compile() { "$go" build -trimpath -ldflags "-s -w -X main.version=$version" -o "$1" ./cmd/drover; }

# gather FOLDER makes that folder, with the files that are the same on all platforms.
gather() {
	mkdir "$1" "$1/completions"
	cp -R README.md CHANGELOG.md docs deploy "$1"
	rm -r "$1/deploy/package"
	compile "$work/drover"
	for shell in bash zsh fish; do
		"$work/drover" completion $shell >"$1/completions/drover.$shell"
	done
	chmod -R u=rwX,go=rX "$1"
}

# notices prints the licences of all that is linked into the program, and where each module's source is.
notices() {
	printf 'Drover is built with Go, and the modules below. `go mod download MODULE@VERSION` gets the source of each.\n\n'
	"$go" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/drover >"$work/modules"
	{ echo "Go $("$go" env GOROOT)" && sort -u "$work/modules"; } | while read -r module folder; do
		printf '\n==== %s ====\n\n' "$module"
		find "$folder/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
	done
}

# archive NAME writes NAME.tar.gz. Its files belong to root; otherwise, unpacking it as
# root would give them to the uid of whoever built it.
archive() {
	case $(tar --version) in
	*GNU*) owner='--owner=0 --group=0' ;;
	*) owner='--uid=0 --gid=0 --no-xattrs' ;;
	esac
	# shellcheck disable=SC2086
	COPYFILE_DISABLE=1 tar -c -z $owner --numeric-owner -f "$work/out/$1.tar.gz" -C "$work" "$1"
}

# deb NAME ARCH writes the .deb. A - in the version becomes ~, since Debian sorts 1.0~rc1
# before 1.0, but 1.0-rc1 after it.
deb() {
	[ -x "$work/nfpm" ] || "$go" build -trimpath -modfile=test/tools/nfpm/go.mod -ldflags '-s -w' -o "$work" tool
	(cd "$work/$1" && DEB_ARCH=$2 DEB_VERSION=$(echo "$version" | tr - '~') ../nfpm package \
		--config "$top/deploy/package/nfpm.yaml" --target "$work/out/drover_${version}_$2.deb" >/dev/null)
}

checksum() {
	if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

mkdir -p "$out" "$work/out"
cp deploy/package/prerm deploy/package/postrm "$work"
gather "$work/common"
for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=drover_${version}_${os}_$arch
	echo "building $name" >&2
	cp -R "$work/common" "$work/$name"
	(export GOOS="$os" GOARCH="$arch" && compile "$work/$name/drover" && notices >"$work/$name/NOTICES.txt")
	archive "$name"
	[ "$os" != linux ] || deb "$name" "$arch"
done
(cd "$work/out" && checksum drover_* >checksums.txt)

if [ -f "$out/checksums.txt" ]; then
	while read -r _ file; do
		case $file in drover_*.tar.gz | drover_*.deb) rm -f "$out/$file" ;; esac
	done <"$out/checksums.txt"
fi
mv "$work"/out/* "$out"
while read -r _ file; do echo "$out/$file"; done <"$out/checksums.txt"
