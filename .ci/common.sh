# Shared by `run` and `release`.
set -euo pipefail
cd "$(dirname "$0")/.."
export DSH_SIM_CACHE="$PWD/target/cache"

run_step() { printf '\n==> %s (at %ss)\n' "$*" "$SECONDS" && "$@"; }

# Puts Node 26 or later on PATH, from conda-forge if the machine has none.
ensure_node() {
  if node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)'; then return; fi
  [ -x target/node/bin/node ] || run_step micromamba create --yes --quiet --prefix "$PWD/target/node" --channel conda-forge 'nodejs>=26'
  export PATH="$PWD/target/node/bin:$PATH"
}
