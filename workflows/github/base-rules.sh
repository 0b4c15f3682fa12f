#!/usr/bin/env bash
# base-rules.sh REVISION, in a throw-away checkout of a pull request.
#
# Puts back the files that steer a review as REVISION has them, so that a pull request cannot dismiss its own findings,
# instruct its reviewers or hide a file from them. Its commits stay as they are, so a review of a range still sees those edits.
set -euo pipefail

cd "$(git rev-parse --show-toplevel)"
base=$(git rev-parse --verify --end-of-options "${1:?Name the base revision, such as origin/main}^{commit}")
exclude=$(git rev-parse --git-path info/exclude)
mkdir -p "$(dirname "$exclude")"

rules=()
for name in .pi .claude .agents; do rules+=(":(glob,icase)**/$name" ":(glob,icase)**/$name/**"); done
for name in 'AGENTS*.md' 'CLAUDE*.md' .gitattributes .ignore .rgignore .fdignore; do rules+=(":(glob,icase)**/$name"); done
differing() { git diff -z --name-only --no-renames --diff-filter="$1" "$base" HEAD -- "${rules[@]}"; }

# What the pull request adds goes first, as it may be a link where the base has a folder.
differing A | while IFS= read -r -d '' path; do rm -rf -- "$path"; done
differing a | while IFS= read -r -d '' path; do git --literal-pathspecs restore --source="$base" --worktree -- "$path"; done
# None of this is to count as uncommitted work.
differing d | git update-index -z --skip-worktree --stdin
differing D | tr '\0' '\n' | sed 's/[][*?\\]/\\&/g; s|^|/|' >>"$exclude"
