# For mcp-server-git:
#   signoff mcp --options git.yaml -- mcp-server-git --repository FOLDER
safe: [git_status, "git_diff*", git_log, git_show, git_branch]
inspect:
  git_commit: [git_status, git_diff_staged] # the branch, and what would be committed
  git_reset: git_diff_staged
