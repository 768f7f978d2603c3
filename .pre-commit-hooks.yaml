# `language: python` would compile this repository, so the hook runs the installed binary.
- id: mcpgate
  name: mcpgate
  description: Reads the source of the MCP servers in the repository, and runs none of it.
  entry: mcpgate scan --static-only
  language: system
  pass_filenames: false
  files: \.(py|[cm]?[jt]sx?|go|rs|java|kt|cs|toml|json)$
