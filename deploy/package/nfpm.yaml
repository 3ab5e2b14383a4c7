# The .deb. build.sh runs nfpm in the folder that becomes the archive.
name: drover
arch: ${DEB_ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
maintainer: The Drover authors <drover@example.invalid>
description: |
  highly available job tracker
  Drover runs batch work on many machines. Its jobtrackers replicate every job
  through Raft, so losing the leader loses no job and reruns no task.
depends: [passwd]
recommends: [ca-certificates]
umask: 0o022
contents:
  - {src: drover, dst: /usr/bin/drover}
  - {src: deploy/systemd/*.service, dst: /lib/systemd/system/}
  - {src: deploy/systemd/*.env, dst: /etc/drover/, type: config}
  - {src: deploy/systemd/needrestart.conf, dst: /etc/needrestart/conf.d/drover.conf, type: config}
  - {src: completions/drover.bash, dst: /usr/share/bash-completion/completions/drover}
  - {src: completions/drover.zsh, dst: /usr/share/zsh/vendor-completions/_drover}
  - {src: completions/drover.fish, dst: /usr/share/fish/vendor_completions.d/drover.fish}
  - {src: README.md, dst: /usr/share/doc/drover/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/drover/CHANGELOG.md}
  - {src: NOTICES.txt, dst: /usr/share/doc/drover/NOTICES.txt}
  - {src: docs, dst: /usr/share/doc/drover/docs, type: tree}
  - {src: deploy, dst: /usr/share/doc/drover/deploy, type: tree}
scripts:
  postinstall: deploy/systemd/setup.sh
  preremove: ../prerm
  postremove: ../postrm
