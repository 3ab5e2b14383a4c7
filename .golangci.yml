version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
    rules:
      # It is about speed, and a test's few words read better with +=.
      - {path: _test\.go, linters: [modernize], text: stringsbuilder}
      # Slurm's clients look for some errors by their first words, which are capitalised.
      - {path: internal/slurm/, text: ST1005|error-strings}
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/drover/drover
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
