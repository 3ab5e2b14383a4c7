#!/bin/sh
# Prints the checkout's version: 1.2.0 at the tag v1.2.0, and 1.2.0+3.gabc1234 three
# commits later. With no tag it counts from 0.0.0, since Debian wants a digit first.
set -eu

# A copy of the sources may lie inside some other repository.
if [ ! -e .git ] || ! commit=$(git rev-parse --short HEAD 2>/dev/null); then
	echo 0.0.0
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null) || tag=
since=$(git rev-list --count "${tag:+$tag..}HEAD")
dirty=$(git diff --quiet HEAD -- || echo .dirty)

version=${tag:-v0.0.0}
[ "$since$dirty" = 0 ] || version=$version+$since.g$commit$dirty
echo "${version#v}"
