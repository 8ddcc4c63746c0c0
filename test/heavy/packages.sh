#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Spillway as others get it: from Debian packages, from a clone, and as a meson subproject. The
# builds are unoptimised, to save time. Each source tree is deleted before its product is used.
# shellcheck source=test/lib.sh
source "$(dirname "$0")/../lib.sh"
need_root
need_tools dh git ibv_devinfo ib_write_bw

origin=$SCRATCH/origin.git
export SPILLWAY_PORT=local:$SCRATCH/port
cp "$ROOT/examples/first_write.c" "$SCRATCH/"
cd "$SCRATCH" || exit

# A repository of the files as they are now, committed or not.
publish() {
	local git=(git --git-dir "$origin" --work-tree "$ROOT" -c user.name=test -c user.email=test)
	git init -q --bare "$origin" && "${git[@]}" add --all "$ROOT" && "${git[@]}" commit -qm Snapshot
}

# The next four run wherever PATH and PKG_CONFIG_PATH lead.
perf_works() {
	SPILLWAY_PORT='' spillway perf write-bw --pair --verify --iters 100 --json |
		jq -e '.verified and (.port | startswith("memif"))'
}

run_works() {
	local status
	spillway run -- ibv_devinfo | grep spw0 || return
	ip link set lo up
	timeout 60 spillway run -- ib_write_bw -n 100 &
	wait_until 30 bash -c 'ss -ltn | grep -q :18515' &&
		timeout 60 spillway run -- ib_write_bw -n 100 127.0.0.1
	status=$?
	wait $! && return "$status"
}

example_works() {
	# shellcheck disable=SC2046
	cc -o shared first_write.c $(pkg-config --cflags --libs spillway) &&
		cc -o static first_write.c $(pkg-config --cflags --libs --static spillway |
			sed 's/-lspillway/-l:libspillway.a/') &&
		LD_LIBRARY_PATH=$(pkg-config --variable=libdir spillway) ./shared | grep Hello &&
		./static | grep Hello
}

extras_work() {
	test -f /usr/share/bash-completion/completions/spillway -a \
		-f /usr/share/zsh/vendor-completions/_spillway &&
		spillway sim /usr/share/spillway/scenarios/lone.ini &&
		tshark -G protocols | grep -w spillway &&
		dpkg-deb -c spillway_*.deb | grep man1/spillway-sim.1.gz
}

build_packages() {
	git clone -q "file://$origin" source &&
		(cd source && DEB_BUILD_OPTIONS='nocheck noopt noautodbgsym' DPKG_DEB_COMPRESSOR_TYPE=none \
			dpkg-buildpackage -b --no-sign -Pnocheck) && rm -rf source
}

# Everything that they ship is Spillway's by name, so nothing of the system's is replaced.
packages_keep_to_themselves() {
	local package
	for package in ./*.deb; do dpkg-deb --fsys-tarfile "$package" | tar t; done >files &&
		grep -q libspillway.so.0 files && ! grep -v -e '/$' -e spillway files
}

# installed FUNCTION: runs it with the packages installed by dpkg, in overlays that only it sees.
installed() {
	local directory
	for directory in /usr /etc /var/lib/dpkg /var/cache /var/log; do
		mkdir -p "upper$directory" "work$directory"
		mount -t overlay overlay "$directory" \
			-o "lowerdir=$directory,upperdir=$PWD/upper$directory,workdir=$PWD/work$directory" || return
	done
	[[ -f upper/usr/bin/spillway ]] || dpkg --no-triggers -i ./*.deb || return
	"$1"
}

# apart COMMAND...: with its own mounts and network.
apart() {
	unshare --mount --net bash -o pipefail -c "$(declare -f); \"\$@\"" bash "$@"
}

install_clone() {
	git clone -q "file://$origin" clone &&
		meson setup clone/build clone --prefix "$SCRATCH/prefix" --libdir lib -Dtests=disabled \
			-Doptimization=0 -Ddebug=false && meson install -C clone/build && rm -rf clone
}

from_prefix() { PATH=$SCRATCH/prefix/bin:$PATH PKG_CONFIG_PATH=$SCRATCH/prefix/lib/pkgconfig "$@"; }

subproject_works() {
	mkdir -p parent/subprojects && cp first_write.c parent/ &&
		printf '[wrap-git]\nurl = file://%s\nrevision = HEAD\n[provide]\ndependency_names = spillway\n' \
			"$origin" >parent/subprojects/spillway.wrap &&
		printf '%s\n' "project('parent', 'c')" \
			"executable('first_write', 'first_write.c', dependencies: dependency('spillway'))" \
			>parent/meson.build &&
		meson setup parent/build parent --force-fallback-for=spillway --buildtype=plain &&
		ninja -C parent/build first_write && parent/build/first_write | grep Hello
}

check "packages: a repository to clone" publish
check "packages: debian/ builds" build_packages
check "packages: they replace nothing" packages_keep_to_themselves
for part in perf run example; do
	check "packages: $part works" apart installed ${part}_works
done
check "packages: scenarios, man pages, completion and the dissector" apart installed extras_work
check "clone: it builds and installs" install_clone
for part in perf run example; do
	check "clone: $part works" apart from_prefix ${part}_works
done
check "subproject: a program builds and runs" subproject_works
