# An indexed project, and npm's shim on PATH.
platform: win32
env: {PATH: 'C:\npm'}
files:
  alpha/.codegraph/codegraph.db: ""
programs:
  codegraph.cmd: {}
