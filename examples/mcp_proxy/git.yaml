# For mcp-server-git:
#   signoff mcp --options git.yaml -- mcp-server-git --repository FOLDER
safe: [git_status, "git_diff*", git_log, git_show, git_branch]
inspect:
  git_commit:
    - {tool: git_branch, with: {branch_type: local}} # where it would land
    - git_diff_staged # what it would hold
  git_reset: git_diff_staged
