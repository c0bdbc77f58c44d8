#!/bin/sh
# emulate_windows.sh FOLDER: make FOLDER/python, a Windows Python under wine with what the back end's tests need.
# For Linux on x86-64, with wine and micromamba on the PATH. Everything else is unpacked under FOLDER.
set -eu
mkdir -p "$1"
cd "$1"

# From 3.12 on, `platform.system()` calls a function that wine 8 lacks.
micromamba create -q -y -p "$PWD/root" --platform win-64 -c conda-forge python=3.11
python3 -m pip install -q --upgrade --target root/Lib/site-packages --only-binary :all: --python-version 3.11 \
  --platform win_amd64 'llvmlite>=0.50,<0.51' colorama hypothesis networkx numpy pytest scipy

cat > python <<'END'
#!/bin/sh
here=$(dirname "$(realpath "$0")")
export WINEPREFIX="$here/wine" WINEDEBUG=-all WINEPATH="Z:$here/root/Library/bin"
# The runtime libraries that came with Python, in place of wine's, which lack some of NumPy's complex functions.
export WINEDLLOVERRIDES='ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml='
# Without a drive, the path would be lost when a test changes directory.
[ -z "${PYTHONPATH:-}" ] || export PYTHONPATH="Z:$PYTHONPATH"
exec wine "$here/root/python.exe" "$@"
END
chmod +x python
./python -c 'import llvmlite.binding, numpy'
