# Sourced by the other scripts. `set_up_environment EXTRA...` installs this checkout and its pinned
# dependencies in a virtual environment, once, and puts that environment first on PATH.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)

# An environment keeps its Python, and a sourced ROS needs its own. PyPI has no rclpy for 3.15.
select_python() {
  local python newest=$(<.python-version)
  if [ -n "${ROS_DISTRO:-}" ]; then
    python=$(cd / && python3 -c 'import sys; print(sys.executable)')
  else
    python=$(type -P "$1/bin/python" "python$newest" python3 | head -n 1)
  fi
  if ! printf '%s\n' 3.12 "$("$python" -V | grep -o '3\.[0-9]*' | head -n 1)" "$newest" | sort -CV; then
    echo "$python is $("$python" -V), and this needs 3.12 to $newest. Install one, and remove any $1." >&2
    return 1
  fi
  echo "$python"
}

set_up_environment() {
  local venv=$root/.venv pins=$root/scripts/pins.txt extras=(ros "$@") options=()
  if [ -n "${ROS_DISTRO:-}" ]; then
    # A sourced ROS brings its own rclpy, which conflicts with the PyPI builds.
    venv=$root/.venv-$ROS_DISTRO pins=$root/scripts/pins-numpy1.txt extras=(cluster "$@")
    options=(--system-site-packages)
  fi
  local expected_checksum checksum_file=$venv/installed${1:+-$1}
  expected_checksum=$(cat "$pins" "$root/setup.py" <(echo "$root") | cksum)
  if [ "$(cat "$checksum_file" 2>/dev/null)" != "$expected_checksum" ]; then
    (
      flock 9
      [ "$(cat "$checksum_file" 2>/dev/null)" != "$expected_checksum" ] || exit 0
      cd "$root"
      python=$(select_python "$venv")
      echo "Installing into $venv. This happens once, and PyBullet takes minutes to compile." >&2
      "$python" -m venv "${options[@]}" "$venv"
      "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint "scripts/${pins##*/}" --editable ".[$(IFS=,; echo "${extras[*]}")]" >&2
      echo "$expected_checksum" >"$checksum_file"
    ) 9<"$root/setup.py"
  fi
  export PATH=$venv/bin:$PATH
}

# The PyPI builds of rclpy set up each environment unless they inherit this from another.
unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
