# For @modelcontextprotocol/server-filesystem:
#   signoff mcp --options filesystem.yaml -- mcp-server-filesystem FOLDER
safe: ["read_*", "list_*", directory_tree, search_files, get_file_info]
inspect:
  write_file: read_text_file # what it would overwrite
  edit_file: {with: {dryRun: true}} # its own dry run, which gives the diff
  move_file:
    - {tool: read_text_file, arguments: {path: source}}
    - {tool: read_text_file, arguments: {path: destination}}
