# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Sourced by the scripts here: installing packages and building. BUILD names the build directory.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=$(realpath -m "${BUILD:-$ROOT/build}")
export ROOT BUILD

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# show_help: prints the comment at the top of the running script.
show_help() { sed -n '3,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
	local output
	output=$("$@" 2>&1) && return
	tail -n 60 <<<"$output" >&2
	return 1
}

missing_packages() {
	local package
	(cd "$ROOT/scripts/packages" && sed 's/#.*//' "$@") | sort -u | while read -r package; do
		[[ -z $package || $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
			echo "$package"
	done
}

# install_packages LIST...: installs what is missing from these files of scripts/packages.
install_packages() {
	local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
	if ! command -v apt-get >/dev/null; then
		echo "There is no apt-get here; assuming the equivalents of scripts/packages/{$*}."
		return
	fi
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]} > 0)) || return 0
	if ((EUID != 0)); then
		command -v sudo >/dev/null || die "no sudo here; as root, run: apt-get install ${missing[*]}"
		apt=(sudo "${apt[@]}")
	fi
	echo "Installing with ${apt[0]/env/apt-get}: ${missing[*]}"
	# One unreachable source fails the update, though the others may have all that is needed.
	quietly "${apt[@]}" update || true
	quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
		die "could not install the packages above"
}

# configure DIRECTORY [MESON OPTION]...
configure() {
	local directory=$1
	shift
	if [[ ! -f $directory/build.ninja ]]; then
		quietly meson setup "$@" "$directory" "$ROOT"
	elif (($# > 0)); then
		quietly meson configure "$@" "$directory"
	fi || die "could not configure $directory"
}

# compile DIRECTORY [TARGET]...
compile() {
	local directory=$1 start=$SECONDS
	shift
	echo "Building in ${directory#"$PWD"/}"
	if [[ -t 1 ]]; then
		ninja -C "$directory" "$@"
	else
		quietly ninja -C "$directory" "$@"
	fi || die "the build failed"
	echo "Built in $((SECONDS - start)) s"
}
