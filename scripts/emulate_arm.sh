#!/bin/sh
# emulate_arm.sh FOLDER: make FOLDER/python, an aarch64 Python under qemu with what the back end's tests need.
# For Debian 12 on x86-64. Nothing is installed: every package is unpacked under FOLDER.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/apt/cache/archives/partial"
cd "$1"
touch apt/status

apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Architectures::=amd64 \
    -o Debug::NoLocking=1 -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::status="$PWD/apt/status" \
    -o Dir::Cache="$PWD/apt/cache" "$@"
}
apt update
apt install -y --download-only --no-install-recommends python3.11 libstdc++6
for package in apt/cache/archives/*.deb; do dpkg -x "$package" root; done
apt download qemu-user-static:amd64
dpkg -x qemu-user-static_*.deb qemu

python3 -m pip install -q --upgrade --target site --only-binary :all: --python-version 3.11 \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  'llvmlite>=0.50,<0.51' hypothesis networkx numpy pytest scipy

# LLVM reads the CPU's features from this file, which qemu does not emulate.
mkdir -p root/proc
printf '%s\t: %s\n' processor 0 Features 'fp asimd aes pmull sha1 sha2 crc32 atomics' \
  'CPU implementer' 0x41 'CPU part' 0xd0c > root/proc/cpuinfo

# With -0 this script is sys.executable, so tests can start further Pythons.
cat > python <<'END'
#!/bin/sh
here=$(dirname "$(realpath "$0")")
PYTHONHOME=$here/root/usr PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$here/site \
  exec "$here/qemu/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$here/root" -0 "$here/python" \
  "$here/root/usr/bin/python3.11" "$@"
END
chmod +x python
